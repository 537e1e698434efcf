"""Follows the demo's MQTT traffic, as any consumer could, and tells it in words."""

from soundpost.batch.wording import hms
from soundpost.protocol import messages
from soundpost.protocol.topics import Topic, Topics

TOPICS = (Topic.STATE, Topic.EVENT, Topic.DRIFT, Topic.HEALTH, Topic.ACK, Topic.OFFER, Topic.CHUNK, Topic.REPORT)


class Narrator:
    def __init__(self) -> None:
        self.played_s = 0
        self.state: messages.State | None = None
        self.events: list[tuple[float, float]] = []
        self.drifts: list[tuple[float, str]] = []
        self.installed: dict[int, float] = {}
        """When each version began to run, in the audio played."""
        self.evidence_is_stored = False
        self._told: set[object] = set()
        self._chunks = 0

    def hear(self, path: str, payload: bytes) -> None:
        if not payload or not (parsed := Topics().parse(path)):
            return
        match message := messages.decode(parsed[1], payload, sensor=parsed[0]):
            case messages.State():
                self.state = message
            case messages.EventEnd():
                self.events.append((message.start_s, message.start_s + message.duration_s))
                text = f"{message.label or 'a sound'}, {message.excess_db:+.0f} dB for {message.duration_s:.0f} s"
                self._tell("event", text + ", within a longer one" * bool(message.within), message.start_s)
            case messages.Drift():
                self.drifts.append((self.played_s, message.change))
                self._tell("DRIFT", f"{message.change}, since {hms(message.onset_s)}")
            case messages.Health(ok=False):
                self._tell("fault", f"{message.component}: {message.cause}")
            case messages.Ack(complete=True):
                self.evidence_is_stored = True
                self._tell("evidence", "the trainer has stored the drift's feature rows (no audio is sent)")
            case messages.Offer(version=1):
                self._tell("offer", "version 1, signed: the trained model")
            case messages.Offer():
                self._tell("merge", f"it passed the gate, and is offered as version {message.version}")
            case messages.Chunk():
                self._chunks += 1
            case messages.Report(status="installed"):
                self.installed[message.version] = self.played_s
                self._tell("pull", f"version {message.version} came in {self._chunks} chunks, and is installed")
                self._chunks = 0
            case messages.Report():
                self._tell("report", f"version {message.version} is {message.status}: {message.reason}")

    def _tell(self, kind: str, text: str, at_s: float | None = None) -> None:
        if (kind, text, at_s) not in self._told:  # Offers and acknowledgements repeat.
            self._told.add((kind, text, at_s))
            print(f"  {hms(self.played_s if at_s is None else at_s)}  {kind:<8}  {text}", flush=True)

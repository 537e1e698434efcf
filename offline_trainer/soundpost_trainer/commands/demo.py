"""`soundpost demo`"""

import io
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
import typer

from soundpost.arrays import Samples
from soundpost.batch.wording import counted, hms
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.mqtt.connection import Broker, Connection
from soundpost.protocol.topics import Topics
from soundpost_trainer.console.access import login_link
from soundpost_trainer.demo import plot
from soundpost_trainer.demo.narrator import TOPICS, Narrator
from soundpost_trainer.demo.stage import PATIENCE_S, Subprocess, cleared
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.fleet.registry import changes
from soundpost_trainer.fleet.registry.database import Registry

app = new_app()

SENSOR = "pond"
TRAINING_S, STREAM_S, HUM_S, AFTER_MERGE_S = 400, 1_500, 180, 180
SPEED = 100


@app.command()
def demo(
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", file_okay=False, help="An earlier demo there is replaced.")
    ] = Path("demo-output"),
) -> None:
    """Run the real trainer and sensor on synthesised audio: events, a drift, its merge, and the pull."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    data_dir, model = folder / "trainer", folder / "site.model"
    with cleared(folder), ExitStack() as stack:
        print("All of this audio is synthesised: a breeze with whistles, knocks and an engine, and later a hum.")
        print("\n1. Start the trainer, train a model on a labelled recording, and publish it.")
        serve = Subprocess(stack, folder, "serve", "--data-dir", data_dir, "--port", "0")
        _record(folder / "recordings")
        train = Subprocess(stack, folder, "train", folder / "recordings", "-o", model)
        samples, labels = soundscape(STREAM_S, seed=2, hum_from_s=HUM_S)
        train.finish()
        url = serve.wait_for(r"mqtt://[\d.:]+(?= \(embedded)")
        Subprocess(stack, folder, "publish", model, "--sensor", SENSOR, "--data-dir", data_dir).finish()

        print(f"\n2. Play the place to a sensor, up to {SPEED} times faster than life. Its MQTT messages follow.")
        options = ("--id", SENSOR, "--state-dir", folder / "sensor", "--trust", data_dir / "trainer.pub")
        sensor = Subprocess(stack, folder, "run", "--input", "-", "--broker", url, *options)
        heard, filters = Narrator(), [Topics().of(SENSOR, topic) for topic in TOPICS]
        with Connection(Broker.from_url(url), subscriptions=filters, on_message=heard.hear) as connection:
            connection.wait(PATIENCE_S)
            _play(samples, sensor, heard, Registry(data_dir))
            sensor.finish()

        sounds = [(start, end) for start, end, _ in labels if start < heard.played_s - 3]
        plot.draw(folder / "demo.png", samples[: heard.played_s * RATE], sounds, HUM_S, heard)
        _sum_up(heard, sounds, data_dir)
        print(f"\nPlot: {folder / 'demo.png'}")
        _offer_console(data_dir, serve)


def _offer_console(data_dir: Path, serve: Subprocess) -> None:
    if sys.stdin.isatty() and sys.stdout.isatty():
        serve.wait_for("Console: ")
        print(f"Console, where you can review the drift: {login_link(Registry(data_dir))}")
        with suppress(EOFError, KeyboardInterrupt):
            input("Press Enter to stop the trainer and its console. ")
    else:
        print(f"Console: `{_program()} serve --data-dir {shlex.quote(str(data_dir))} --port 0` prints a link to it.")


def _program() -> str:
    """As the user can type it: `make demo` puts nothing on their path."""
    own = shutil.which("soundpost", path=Path(sys.executable).parent)
    return shlex.quote(os.path.relpath(own)) if own and not shutil.which("soundpost") else "soundpost"


def _record(folder: Path) -> None:
    samples, labels = soundscape(TRAINING_S, seed=1)
    soundfile.write(folder / "site.wav", samples, RATE)
    (folder / "site.txt").write_text("".join(f"{start:.2f}\t{end:.2f}\t{name}\n" for start, end, name in labels))


def _play(samples: Samples, sensor: Subprocess, heard: Narrator, registry: Registry) -> None:
    """As a microphone would, it never stops; it only slows to life's pace while the trainer has work to do."""

    def play_until(done: Callable[[], object], speed: float, what: str) -> None:
        while not done():
            block = samples[heard.played_s * RATE : (heard.played_s + 1) * RATE]
            stuck = [one for one in changes.of_sensor(registry, SENSOR) if one.status in ("held", "unusable", "failed")]
            if stuck or not len(block):
                raise SoundpostError(f"the demo did not get {what}: {stuck[0].reason if stuck else 'the audio ended'}")
            sensor.write(block.astype("<i2").tobytes())
            heard.played_s += 1
            time.sleep(1 / speed)

    header = io.BytesIO()
    soundfile.write(header, np.zeros(0, np.int16), RATE, format="WAV")
    sensor.write(header.getvalue()[:-4] + b"\xff" * 4)  # Its length is unknown.
    play_until(lambda: 1 in heard.installed, 1, "its first model")
    play_until(lambda: heard.evidence_is_stored or heard.played_s > STREAM_S - 2 * PATIENCE_S, SPEED, "a drift")
    play_until(lambda: 2 in heard.installed, 1, "the merged model")
    end_s = min(heard.played_s + AFTER_MERGE_S, STREAM_S)
    play_until(lambda: heard.played_s >= end_s, SPEED, "to its end")


def _sum_up(heard: Narrator, sounds: list[tuple[float, float]], data_dir: Path) -> None:
    overlaps = np.array([[a < d and c < b for c, d in heard.events] for a, b in sounds], bool)
    shared = overlaps.sum(axis=0) > 1
    alone, false_alerts = int(overlaps[:, ~shared].any(axis=1).sum()), int((~overlaps.any(axis=0)).sum())
    print(
        f"\n3. In {hms(heard.played_s)} of audio, {alone} of {counted(len(sounds), 'sound')} had their own event, "
        f"with {counted(false_alerts, 'false alert')} and {counted(len(heard.drifts), 'drift')}."
    )
    if within := int(overlaps.any(axis=1).sum()) - alone:
        print(f"   {within} more fell within a longer event, such as the hum's own until it was confirmed as a drift.")
    flag = "on" if heard.state and heard.state.needs_review else "off"
    print(f"   The hum may be a fault, so `needs_review` is {flag} until a person decides:")
    for word, meaning in (("show", "what the gate found"), ("accept", "the new normal"), ("fault", "keep alerting")):
        print(f"     {_program()} fleet {word:<6} {SENSOR} --data-dir {shlex.quote(str(data_dir))}   # {meaning}")

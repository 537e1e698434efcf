"""A sensor's line of changes: each is applied and gated on the current head, so that none erases another.

The slow work is done on a draft, outside any transaction. The draft is stored only if nothing that it read has changed
meanwhile, so `serve`, the console and the command line can all work on one line at once.
"""

import hashlib
from collections.abc import Callable

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model
from soundpost_trainer.fleet.changes.kinds import KINDS
from soundpost_trainer.fleet.registry import changes, limits, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, ChangeStatus, Finding, Link, Version


class _Draft:
    def __init__(self, registry: Registry, sensor: str) -> None:
        self.registry = registry
        self.sensor = sensors.get(registry, sensor)
        self.head = versions.find(registry, sensor, self.sensor.head)
        self.sha256 = self.head.sha256 if self.head else None
        self.line = list(self.head.line) if self.head else []
        self.trial = True
        self.origin = self.note = ""
        self._files: dict[str, bytes] = {}
        self.marks: list[tuple[Change, ChangeStatus, str, tuple[Finding, ...]]] = []

    def model(self) -> Model:
        if self.sha256 is None:
            return Model()
        return loads(self._files.get(self.sha256) or versions.read_file(self.registry, self.sha256))

    def can_remove(self, change: int | None) -> bool:
        return any(link.change == change and link.parent_sha256 for link in self.line[-limits.UNDO_DEPTH :])

    def remove(self, change: Change, reason: str) -> list[Change]:
        """Goes back to the model before `change`, and gives the changes that came after it."""
        index = [link.change for link in self.line].index(change.id)
        self.sha256, later = self.line[index].parent_sha256, self.line[index + 1 :]
        del self.line[index:]
        self.trial = False
        self.mark(change, "undone", reason)
        return [changes.get(self.registry, change.sensor, link.change) for link in later]

    def mark(self, change: Change, status: ChangeStatus, reason: str = "") -> None:
        self.marks.append((change, status, reason, change.findings))

    def apply(self, change: Change, *, hold: str = "") -> bool:
        """Adds it to the line, unless the gate objects or `hold` gives a reason not to."""
        kind, parent = KINDS[change.kind], self.model()
        try:
            model, findings = kind.apply(parent, changes.rows(self.registry, change), change, self.sensor)
            change = replace(change, findings=findings)
            objections = [] if change.overrule else [finding.detail for finding in findings if not finding.passed]
            if objections or hold:
                self.mark(change, "held", f"the gate objects: {'; '.join(objections)}" if objections else hold)
                return False
            unreviewed = [episode for episode in parent.unreviewed if episode not in self.sensor.wishes.accepted]
            if not change.consent and (not kind.begins_line or change.details.get("drifted")):
                unreviewed.append(change.episode)
            data = dumps(replace(model, unreviewed=tuple(unreviewed)))
        except SoundpostError as error:
            self.mark(change, "unusable", str(error))
            return False
        self.line.append(Link(change.id, self.sha256))
        self.sha256 = hashlib.sha256(data).hexdigest()
        self._files[self.sha256] = data
        self.trial &= kind.trial and not change.overrule
        self.mark(change, "applied")
        return True

    def store(self) -> bool:
        """False if the line has changed since the draft began."""
        registry, name = self.registry, self.sensor.name
        unreviewed = self.model().unreviewed if self.origin else ()
        with registry.writing():
            if sensors.get(registry, name).revision != self.sensor.revision:
                return False
            for change, status, reason, findings in self.marks:
                changes.mark(registry, change, status, reason, findings=findings)
            if self.origin and self.sha256:
                for data in self._files.values():
                    versions.store_file(registry, data)
                versions.add(
                    registry,
                    name,
                    self.sha256,
                    origin=self.origin,
                    note=self.note,
                    trial=self.trial,
                    unreviewed=unreviewed,
                    line=self.line[-limits.RECORDS :],
                    leaving=None,
                )
                if self.origin == "undo":
                    registry.record_action("undo", name, f"undid {self.note}")
        return True


def _edit(registry: Registry, sensor: str, plan: Callable[[_Draft], None]) -> None:
    while True:
        draft = _Draft(registry, sensor)
        plan(draft)
        if draft.store():
            return


def advance(registry: Registry, sensor: str, change_id: int) -> Change:
    """Applies a queued change, or finds why it must wait, and gives it as it then stands."""

    def plan(draft: _Draft) -> None:
        change = changes.get(registry, sensor, change_id)
        if change.status != "queued":
            return
        if obstacle := _obstacle(draft, change):
            draft.mark(change, *obstacle)
            return
        later = []
        if change.replaces and draft.can_remove(change.replaces):
            later = draft.remove(changes.get(registry, sensor, change.replaces), f"by {change.kind} {change.id}")
        if draft.apply(change, hold=_need_for_consent(draft, change)):
            draft.origin, draft.note = change.kind, _title(change)
            for one in later:
                draft.apply(one)
        else:
            del draft.marks[:-1]  # What it would have replaced stays.

    _edit(registry, sensor, plan)
    return changes.get(registry, sensor, change_id)


def undo(registry: Registry, sensor: str, change_id: int) -> Version:
    """Takes one change out of the line. Those after it are applied and gated again, without it."""

    def plan(draft: _Draft) -> None:
        change = changes.get(registry, sensor, change_id)
        if change.status != "applied":
            raise SoundpostError(f"change {change.id} is not in {sensor}'s model: it is {change.status}")
        if KINDS[change.kind].begins_line:
            raise SoundpostError(f"change {change.id} made {sensor}'s first model: publish another to replace it")
        if not draft.can_remove(change.id):
            raise SoundpostError(f"only a sensor's latest {limits.UNDO_DEPTH} changes can be undone")
        draft.origin, draft.note = "undo", _title(change)
        for one in draft.remove(change, ""):
            draft.apply(one)

    _edit(registry, sensor, plan)
    return versions.get(registry, sensor)


def next_queued(registry: Registry, after: str = "") -> Change | None:
    """The oldest queued change of the next sensor by name, so that sensors take turns."""
    sql = "SELECT * FROM changes WHERE status = 'queued' ORDER BY sensor <= ?, sensor, id LIMIT 1"
    return registry.one(Change, sql, after)


def _title(change: Change) -> str:
    return f"{change.kind} {change.id}{f' ({change.summary})' if change.summary else ''}"


def _obstacle(draft: _Draft, change: Change) -> tuple[ChangeStatus, str] | None:
    if KINDS[change.kind].begins_line:
        return ("unusable", "the sensor has a model here already, and gets that") if draft.head else None
    if change.judged_by and not versions.knows(draft.registry, change.sensor, change.judged_by):
        return "waiting", f"the sensor judged it by the model {change.judged_by[:12]}: publish that model to the sensor"
    if draft.head is None:
        return "waiting", "the sensor has no model here yet"
    return None


def _need_for_consent(draft: _Draft, change: Change) -> str:
    if change.consent:
        return ""
    if draft.sensor.manual_review or change.details.get("review") == "manual":
        return "this sensor's models need a person's consent"
    oldest = draft.line[-limits.UNDO_DEPTH] if len(draft.line) >= limits.UNDO_DEPTH else None
    if oldest and oldest.parent_sha256 and not changes.get(draft.registry, change.sensor, oldest.change).consent:
        return f"after one more merge, change {oldest.change} could no longer be undone: review that first"
    return ""

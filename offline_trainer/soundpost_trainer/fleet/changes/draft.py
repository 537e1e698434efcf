"""A sensor's next model while it is being made.

The slow work is done on a draft, outside any transaction. The draft is stored only if nothing that it read has changed
meanwhile, so `serve`, the console and the command line can all work on one sensor at once.
"""

import hashlib
import time
from collections.abc import Callable, Collection

import numpy as np
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model
from soundpost_trainer.fleet.changes import verdicts
from soundpost_trainer.fleet.changes.kinds import KINDS
from soundpost_trainer.fleet.registry import changes, limits, notices, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import AppliedChange, Change, ChangeStatus

_NO_ROWS = np.zeros((0, layout.WIDTH), np.int16)


class Draft:
    def __init__(self, registry: Registry, sensor: str) -> None:
        self.registry = registry
        self.sensor = sensors.get(registry, sensor)
        self.base = versions.find(registry, sensor, self.sensor.head)
        """The sensor's newest model, which the draft starts from."""
        self.applied = list(self.base.applied) if self.base else []
        """The changes in it, oldest first."""
        self.marked: dict[int, Change] = {}
        """The changes that will be stored otherwise than they are now."""
        self.reviewed: list[str] = []
        """Episodes that no longer await a person."""
        self.action: tuple[Change, str, str] | None = None
        """For the log."""
        self._sha256 = self.base.sha256 if self.base else None
        self._files: dict[str, bytes] = {}
        self._loaded = "", Model()
        self._trial = True
        self._origin = self._note = ""

    def model(self) -> Model:
        if (sha256 := self._sha256) is None:
            return Model()
        if self._loaded[0] != sha256:
            self._loaded = sha256, loads(self._files.get(sha256) or versions.read_file(self.registry, sha256))
        return self._loaded[1]

    def has(self, change: Change) -> bool:
        return any(link.change == change.id for link in self.applied)

    def can_remove(self, change: Change) -> bool:
        return any(link.change == change.id and link.parent_sha256 for link in self.applied[-limits.UNDO_DEPTH :])

    def remove(self, leaving: Collection[Change], reason: str) -> None:
        """Goes back to the model before the first of them, and applies and gates the other later changes again."""
        ids = {change.id for change in leaving}
        first = next((n for n, link in enumerate(self.applied) if link.change in ids), None)
        if first is None:
            return
        self._sha256, later = self.applied[first].parent_sha256, self.applied[first:]
        del self.applied[first:]
        self._trial = False
        for change in leaving:
            self.mark(change, "undone", reason)
        for link in later:
            if link.change not in ids:
                self.apply(changes.get(self.registry, self.sensor.name, link.change))

    def mark(self, change: Change, status: ChangeStatus, reason: str = "") -> None:
        self.marked[change.id] = replace(change, status=status, reason=reason)

    def apply(self, change: Change, *, hold: str = "") -> bool:
        """Adds it to the model, unless it is not needed, the gate objects, or `hold` gives a reason not to."""
        kind, parent = KINDS[change.kind], self.model()
        try:
            rows = changes.rows(self.registry, change) if kind.has_rows else _NO_ROWS
            if reason := verdicts.known_to(parent, rows, change):
                self.mark(change, "settled", reason)
                return False
            model, findings = kind.apply(parent, rows, change, self.sensor)
            if not change.consent and len(verdicts.faults_of(model)) < len(verdicts.faults_of(parent)):
                self.mark(change, "settled", verdicts.KNOWN_FAULT)  # Only a person may take that verdict back.
                return False
            change = replace(change, findings=tuple(replace(one, passed=bool(one.passed)) for one in findings))
            objections = [] if change.overrule else [finding.detail for finding in findings if not finding.passed]
            if objections or hold:
                self.mark(change, "held", f"the gate objects: {'; '.join(objections)}" if objections else hold)
                return False
            unreviewed = [episode for episode in parent.unreviewed if episode not in self.sensor.settings.accepted]
            if not change.consent and (not kind.makes_first_model or change.details.get("drifted")):
                unreviewed.append(change.episode)
            data = dumps(replace(model, unreviewed=tuple(unreviewed)))
        except SoundpostError as error:
            self.mark(change, "unusable", str(error))
            return False
        self.applied = [
            *(link for link in self.applied if link.change != change.id),
            AppliedChange(change.id, self._sha256),
        ]
        self._sha256 = hashlib.sha256(data).hexdigest()
        self._files[self._sha256] = data
        self._trial &= kind.trial and not change.overrule
        self.mark(change, "applied")
        return True

    def offer(self, origin: str, change: Change) -> None:
        """Without this, only the marks are stored."""
        self._origin, self._note = origin, f"{change.kind} {change.id}{change.summary and f' ({change.summary})'}"

    def store(self) -> bool:
        """False if the sensor's changes are no longer as the draft found them."""
        registry, name = self.registry, self.sensor.name
        unreviewed = self.model().unreviewed if self._origin else ()
        with registry.writing():
            if sensors.get(registry, name).revision != self.sensor.revision:
                return False
            for change in self.marked.values():
                stored = changes.get(registry, name, change.id)
                details = stored.details | {"sound": change.details["sound"]} if "sound" in change.details else None
                columns = {"findings": change.findings, "consent": change.consent, "details": details or stored.details}
                changes.mark(registry, stored, change.status, change.reason, **columns)
                if change.kind == "enrolment" and change.status == "held":  # No drift has told anyone of it.
                    text, page = "its first model awaits your word", f"/changes/{change.id}"
                    notices.add(registry, name, "model", text, at=time.time(), page=page, key=page)
            if self._origin and self._sha256:
                for data in self._files.values():
                    versions.store_file(registry, data)
                versions.add(
                    registry,
                    name,
                    self._sha256,
                    origin=self._origin,
                    note=self._note,
                    trial=self._trial,
                    unreviewed=unreviewed,
                    applied=self.applied[-limits.RECORDS :],
                    leaving=None,
                )
            if reviewed := [episode for episode in self.reviewed if episode not in self.sensor.settings.accepted]:
                settings.accept_episodes(registry, name, reviewed)
            if self.action:
                changes.log(registry, *self.action)
            verdicts.close_enrolment(registry, name)
        return True


def edit(registry: Registry, sensor: str, plan: Callable[[Draft], None]) -> None:
    while True:
        draft = Draft(registry, sensor)
        plan(draft)
        if draft.store():
            return

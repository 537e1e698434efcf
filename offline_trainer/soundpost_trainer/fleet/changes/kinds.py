"""The kinds of change that a line can hold. A new kind is one function and one entry in KINDS."""

from collections.abc import Callable
from typing import NamedTuple

from soundpost.arrays import Rows
from soundpost.model.model import Model
from soundpost_trainer.adaptation.merge import Merge, keep_alerting, merge_evidence
from soundpost_trainer.fleet.changes import lessons
from soundpost_trainer.fleet.registry.records import Change, Finding, Sensor
from soundpost_trainer.training.site import enrol


class Applied(NamedTuple):
    model: Model
    findings: tuple[Finding, ...] = ()
    """The gate's. One that did not pass holds the change back for the operator."""


class Kind(NamedTuple):
    apply: Callable[[Model, Rows, Change, Sensor], Applied]
    """Pure, since an undo runs it again on another model. It raises SoundpostError if the rows are unusable."""
    begins_line: bool = False
    """It makes a first model, and so is given an empty one."""
    trial: bool = True
    """Whether the sensor may prefer the model before it."""


def _gated(merge: Merge) -> Applied:
    return Applied(merge.model, tuple(Finding(one.check, bool(one.passed), one.detail) for one in merge.findings))


KINDS: dict[str, Kind] = {
    "merge": Kind(lambda model, rows, _, sensor: _gated(merge_evidence(model, rows, scene=sensor.wishes.scene))),
    "enrolment": Kind(lambda _model, rows, *_: Applied(enrol(rows)), begins_line=True),
    "fault": Kind(lambda model, rows, *_: Applied(keep_alerting(model, rows)), trial=False),
    "teach": Kind(lambda model, rows, change, _: _gated(lessons.learn(model, rows, change.details))),
}

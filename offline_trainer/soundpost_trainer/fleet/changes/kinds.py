"""The kinds of change that can be made to a model. A new kind is one function and one entry in KINDS.

Throughout this package, the code that learns is imported where it is used: it needs scipy, and most commands do not.
"""

from collections.abc import Callable
from typing import NamedTuple

from soundpost.arrays import Rows
from soundpost.model.model import Model
from soundpost_trainer.adaptation.findings import Candidate
from soundpost_trainer.fleet.changes import lessons
from soundpost_trainer.fleet.registry.records import Change, Sensor


class Kind(NamedTuple):
    apply: Callable[[Model, Rows, Change, Sensor], Candidate]
    """Pure, since an undo runs it again on another model. It raises SoundpostError if the change is unusable."""
    makes_first_model: bool = False
    """It is given an empty model."""
    trial: bool = True
    """Whether the sensor may prefer the model before it."""
    has_rows: bool = True


def _enrol(_model: Model, rows: Rows, _change: Change, _sensor: Sensor) -> Candidate:
    from soundpost_trainer.training.site import enrol

    return Candidate(enrol(rows))


def _merge(model: Model, rows: Rows, _: Change, sensor: Sensor) -> Candidate:
    from soundpost_trainer.adaptation import merge

    return merge.merge_evidence(model, rows, scene=sensor.settings.scene)


def _fault(model: Model, rows: Rows, change: Change, _: Sensor) -> Candidate:
    from soundpost_trainer.adaptation import merge

    return Candidate(merge.keep_alerting(model, rows, change.details.get("fault_name")))


KINDS: dict[str, Kind] = {
    "enrolment": Kind(_enrol, makes_first_model=True),
    "merge": Kind(_merge),
    "fault": Kind(_fault, trial=False),
    "teach": Kind(lambda model, rows, change, _: lessons.learn(model, rows, change.details)),
    "rename": Kind(lambda model, _, change, __: lessons.rename(model, change.details), trial=False, has_rows=False),
    "unteach": Kind(lambda model, _, change, __: lessons.unteach(model, change.details), trial=False, has_rows=False),
}

"""What a sensor's answer to an order does to the registry."""

import time

from msgspec.structs import replace

from soundpost.model.file import dumps
from soundpost.model.model import Step
from soundpost.protocol.orders import Answer
from soundpost_trainer.fleet.changes import drifts
from soundpost_trainer.fleet.registry import changes, history, orders, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import TO_DO

_OF_THE_PLACE = ("enrolment", "merge", "limit")
_AFRESH = "the sensor learns its place afresh"


def take(registry: Registry, answer: Answer) -> None:
    job = orders.take(registry, answer)
    if job and job.status == "done" and job.action == "enrol":
        _forget_place(registry, job.sensor)


def _forget_place(registry: Registry, sensor: str) -> None:
    """The sensor has dropped its model's place. Ours goes too, or the next lesson would bring it back."""
    history.note(registry, sensor, "model", _AFRESH)
    of_the_place = [change for change in changes.of_sensor(registry, sensor) if change.kind in _OF_THE_PLACE]
    for change in of_the_place:  # The sensor will tell of no end to its drifts, and none of them needs a verdict now.
        if change.status in TO_DO:
            changes.mark(registry, change, "replaced", _AFRESH)
        registry.update("changes", {"id": change.id}, reviewed=True)
        if change.is_drift:
            drifts.end(registry, sensor, change.episode, at=time.time())
    states = {*versions.head_states(registry, sensor), *(sensors.get(registry, sensor).settings.states or ())}
    settings.forget_verdicts(registry, sensor, states)
    head, model = versions.head(registry, sensor), versions.newest_model(registry, sensor)
    if head is None or model.site is None:
        return
    lineage = model.lineage_with(Step("forget place", parent_sha256=head.sha256))
    sha256 = versions.store_file(registry, dumps(replace(model, site=None, unreviewed=(), lineage=lineage)))
    gone = {change.id for change in of_the_place}
    lessons = [link for link in head.applied if link.change not in gone]
    note = "without its place, which it learns afresh"
    versions.add(registry, sensor, sha256, origin="enrolment", note=note, trial=False, unreviewed=(), applied=lessons)

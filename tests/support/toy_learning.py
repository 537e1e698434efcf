"""Learning that leaves a readable trace, so that a test can say exactly what a model holds."""

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model.model import Step
from soundpost_trainer.adaptation import merge
from soundpost_trainer.adaptation.findings import Candidate, Finding
from soundpost_trainer.fleet.changes import kinds


def install(monkeypatch):
    """Evidence is of a numbered sound. The gate objects to the sounds from 100 up."""

    def learner(action):
        def apply(model, rows, *_):
            sound = str(rows[0, 0])
            if sound == "0":
                raise SoundpostError("the rows are silent")
            findings = (Finding("taught sounds", action != "merge" or rows[0, 0] < 100, f"sound {sound}"),)
            return Candidate(replace(model, lineage=(*model.lineage, Step(action, sound))), findings)

        return apply

    def is_known_fault(model, rows):
        return [step.action for step in model.lineage if step.note == str(rows[0, 0])][-1:] == ["fault"]

    for name in ("merge", "enrolment", "fault"):
        monkeypatch.setitem(kinds.KINDS, name, kinds.KINDS[name]._replace(apply=learner(name)))
    monkeypatch.setattr(merge, "same_sound", lambda a, b, _: a[0, 0] == b[0, 0])
    monkeypatch.setattr(merge, "is_known_fault", is_known_fault)
    monkeypatch.setattr(merge, "is_routine", lambda *_: False)

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.features.layout import WIDTH
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model, Step
from soundpost_trainer.fleet.changes import kinds
from soundpost_trainer.fleet.registry import changes, keys, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Finding
from tests.support.fleet import Voice, tell


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "trainer", create=True)
    keys.ensure(registry)
    return registry


@pytest.fixture
def toy_kinds(monkeypatch):
    """Learning that leaves a readable trace, so that a test can say exactly what a model holds.

    Evidence is of a numbered sound. The gate objects to the sounds from 100 up, and to one that was called a fault.
    """

    def learner(action):
        def apply(model, rows, *_):
            sound = str(rows[0, 0])
            if sound == "0":
                raise SoundpostError("the rows are silent")
            objects = action == "merge" and (rows[0, 0] >= 100 or Step("fault", sound) in model.lineage)
            findings = (Finding("taught sounds", not objects, f"sound {sound}"),)
            return kinds.Applied(replace(model, lineage=(*model.lineage, Step(action, sound))), findings)

        return apply

    for name in ("merge", "enrolment", "fault"):
        monkeypatch.setitem(kinds.KINDS, name, kinds.KINDS[name]._replace(apply=learner(name)))


class Pond(Voice):
    """A sensor and its line at the trainer."""

    def __init__(self, registry, name="pond"):
        super().__init__(name)
        self.registry = registry

    @staticmethod
    def model(name):
        return dumps(Model(lineage=(Step("train", name),)))

    @staticmethod
    def rows(sound, seconds=10):
        return np.full((seconds, WIDTH), sound, np.int16)

    @property
    def head(self):
        return versions.head(self.registry, self.name)

    @property
    def holds(self):
        """The head's lineage."""
        model = loads(versions.read_file(self.registry, self.head.sha256))
        assert model.unreviewed == self.head.unreviewed
        return [f"{step.action} {step.note}" for step in model.lineage]

    def publish(self, name="a"):
        return versions.publish(self.registry, self.name, self.model(name), name=name)

    def hear(self, sound, episode=None, judged_by=None, **fields):
        """Sends a drift's evidence, and gives the id of its change."""
        episode = episode or f"e{sound}"
        tell(self.registry, *self.evidence(episode, self.rows(sound), judged_by or self.head.sha256, **fields))
        return changes.find(self.registry, self.name, episode, "merge").id

    def says(self, status, version=None, reason=""):
        tell(self.registry, self.report(version or self.head, status, reason))

    def status(self, change):
        return changes.get(self.registry, self.name, change).status


@pytest.fixture
def new_sensor(registry, toy_kinds):
    return lambda name: Pond(registry, name)


@pytest.fixture
def pond(new_sensor):
    return new_sensor("pond")

import numpy as np
import pytest

from soundpost.features.layout import WIDTH
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model, Step
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import changes, keys, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from tests.support import toy_learning
from tests.support.fleet import Voice, tell


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "trainer", create=True)
    keys.ensure(registry)
    return registry


@pytest.fixture
def toy_kinds(monkeypatch):
    toy_learning.install(monkeypatch)


class Pond(Voice):
    """A sensor and its models at the trainer."""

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
        return parts.publish(self.registry, self.name, self.model(name), name=name)

    def hear(self, sound, episode=None, judged_by=None, **fields):
        """Sends a drift's evidence, and gives the id of its change."""
        episode = episode or f"e{sound}"
        tell(
            self.registry,
            *self.evidence(episode, self.rows(sound), judged_by or self.head.sha256, states=[f"s{sound}"], **fields),
        )
        return changes.find(self.registry, self.name, episode, "merge").id

    def drifts(self, sound, episode=None, **fields):
        """Sends the alert alone, and gives the id of its change."""
        episode = episode or f"e{sound}"
        tell(self.registry, self.drift(episode, **{"sound": f"s{sound}", "standing": "unknown"} | fields))
        return changes.find(self.registry, self.name, episode, "merge").id

    @property
    def sent(self):
        """The settings that the trainer signs for it."""
        return settings.to_send(self.registry, sensors.get(self.registry, self.name), ())

    @property
    def standings(self):
        return {state: one.standing for state, one in ((self.sent and self.sent.states) or {}).items() if one.standing}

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

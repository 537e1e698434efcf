from contextlib import ExitStack

import pytest

from soundpost.protocol.topics import FROM_SENSOR
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.pulse import Pulse
from tests.support.sensors import NAME, HandTrainer, Process, write_config
from tests.support.traffic import check_traffic


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as server:
        yield server


@pytest.fixture
def listener(broker):
    """Every test's traffic must also pass the published schemas."""
    with Listener(broker.url) as listening:
        yield listening
    check_traffic(listening.heard, topics=FROM_SENSOR)


@pytest.fixture
def trainer(broker, tmp_path):
    with HandTrainer(broker.url, tmp_path) as hand:
        yield hand


@pytest.fixture
def pulse():
    with Pulse() as server:
        yield server


@pytest.fixture
def start(broker, tmp_path):
    """Starts the sensor, on stdin unless `source` is a file or None. Other keywords are keys of its config."""
    with ExitStack() as stack:

        def start_sensor(*flags, source="-", env=None, prelude="", **keys):
            keys["broker"] = {"url": broker.url, "retry_max_s": 0.3} | keys.get("broker", {})
            trust = list(tmp_path.glob("trainer.pub"))
            config = write_config(tmp_path, **{"id": NAME, "state_dir": "state", "trust": trust} | keys)
            source = ["--input", source] if source else []
            return stack.enter_context(Process("run", "--config", config, *source, *flags, env=env, prelude=prelude))

        yield start_sensor

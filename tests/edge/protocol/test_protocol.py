import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundpost.clock import Clock
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.fields import pack_rows, unpack_rows
from soundpost.protocol.topics import Topic, Topics, check_name
from tests.support.traffic import SCHEMAS
from tools.schemas import schema_files

ACK = {"sensor": "pond", "episode": "e1", "parts": [1]}


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    assert published == schema_files(), "run: python tools/schemas.py docs/schemas"


def test_every_topic_parses_back():
    topics = Topics("site/a.b")
    assert [topics.parse(topics.of("pond", topic)) for topic in Topic] == [("pond", topic) for topic in Topic]
    for foreign in ("site/aXb/pond/state", "site/a.b/../state", "site/a.b/pond/state/x", "site/a.b/trainer/state"):
        assert topics.parse(foreign) is None


@pytest.mark.parametrize("name", ["", "..", "a/b", "a+", "#", "-a", "pond\n", "é", "a" * 65, "Trainer"])
def test_an_unsafe_name_is_refused(name):
    with pytest.raises(SoundpostError, match="cannot name a sensor"):
        check_name(name)


@pytest.mark.parametrize(
    "change", [{"sensor": "other"}, {"episode": "e1\n"}, {"episode": "../x"}, {"parts": [0]}, {"schema": 2}]
)
def test_a_bad_message_is_refused(change):
    assert messages.decode(Topic.ACK, json.dumps(ACK).encode(), sensor="pond").parts == (1,)
    with pytest.raises(SoundpostError):
        messages.decode(Topic.ACK, json.dumps(ACK | change).encode(), sensor="pond")


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(list(messages.TYPES)), st.binary() | st.just(b'{"x":' + b"[" * 90_000) | st.just(bytes(200_000)))
def test_noise_is_refused_cleanly(topic, payload):
    with pytest.raises(SoundpostError):
        messages.decode(topic, payload, sensor="pond")


def test_the_largest_messages_fit_and_rows_are_little_endian():
    rows = np.arange(messages.ROWS_PER_PART * layout.WIDTH, dtype=np.int16).reshape(-1, layout.WIDTH)
    name = "n" * 64
    evidence = messages.Evidence(
        **Stamper(name, Clock())(),
        kind="enrolment",
        episode=name,
        part=1,
        parts=1,
        model_sha256="a" * 64,
        feature_version=layout.VERSION,
        rows=pack_rows(rows),
    )
    chunk = messages.Chunk(sensor=name, version=1, sha256="a" * 64, offset=0, data=bytes(messages.CHUNK_BYTES))
    for message in (evidence, chunk):
        assert messages.decode(messages.topic_of(message), messages.encode(message), sensor=name) == message
    assert evidence.rows[:6] == b"\0\0\1\0\2\0"
    assert np.array_equal(unpack_rows(evidence.rows, layout.VERSION), rows)
    with pytest.raises(SoundpostError, match="feature version"):
        unpack_rows(evidence.rows, layout.VERSION + 1)

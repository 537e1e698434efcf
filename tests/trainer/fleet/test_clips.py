import hashlib
import time

import pytest

from soundpost.errors import SoundpostError
from soundpost.protocol.clips import ClipPart
from soundpost.protocol.signing import signed_by
from soundpost_trainer.fleet.registry import clips, history
from tests.support.fleet import Voice, tell
from tests.support.showcase import Actor, wav


def part(voice, order, data, /, **fields):
    whole = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "data": data[order.offset :][:400]}
    return voice.make(ClipPart, subject=order.subject, take=order.take, offset=order.offset, **whole | fields)


@pytest.fixture
def pond(registry):
    pond = Actor(registry, "pond", model=False)
    with pytest.raises(SoundpostError, match=r"clips\.share"):
        clips.ask(registry, "pond", "e1", ["event"], about="a knock")
    pond.catches_up(shares_clips=True)
    for _ in range(2):
        clips.ask(registry, "pond", "e1", ["event"], about="a knock")
    return pond


def test_a_pull_goes_on_where_it_was_after_a_lost_part_and_a_reboot(registry, pond, monkeypatch):
    (first,) = clips.due_orders(registry)
    assert clips.due_orders(registry) == []
    tell(registry, part(pond, first, wav()), part(pond, first, wav()))
    (lost,) = clips.due_orders(registry)
    now = time.time() + clips.RESEND_S
    monkeypatch.setattr(time, "time", lambda: now)
    (again,) = clips.due_orders(registry)
    rebooted = Voice()
    tell(registry, rebooted.state(shares_clips=True))
    orders = [first, lost, again]
    while due := clips.due_orders(registry):
        orders += due
        tell(registry, part(rebooted, due[0], wav()))
    assert [(order.offset, order.boot) for order in orders] == [
        *((offset, pond.boot) for offset in (0, 400, 400)),
        *((offset, rebooted.boot) for offset in (400, 800)),
    ]
    assert sorted({order.serial for order in orders}) == [order.serial for order in orders]
    assert all(signed_by(order, [registry.fact("key")]) for order in orders)
    assert clips.read(registry, "pond", clips.find(registry, "pond", "e1", "event").id) == wav()
    assert [action.text for action in history.actions(registry)] == ["asked for the audio of a knock"]
    clips.sweep(registry, now + clips.KEPT_S)
    assert not clips.find(registry, "pond", "e1", "event")


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        (b"<script>", {}),
        (wav(8_000), {}),
        (wav(), {"sha256": "0" * 64}),
        (wav(), {"data": b""}),
        (b"", {"refusal": "no"}),
    ],
    ids=["no audio", "another rate", "another hash", "no progress", "refused"],
)
def test_what_is_no_clip_is_not_kept_and_can_be_asked_for_again(registry, pond, data, fields):
    while due := clips.due_orders(registry):
        tell(registry, part(pond, due[0], data, **fields))
    clip = clips.find(registry, "pond", "e1", "event")
    assert (clip.status, clip.held) == ("failed", 0)
    clips.ask(registry, "pond", "e1", ["event"], about="a knock")
    assert [order.offset for order in clips.due_orders(registry)] == [0]

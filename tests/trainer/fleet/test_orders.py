"""The orders that wait at the trainer, and what an answer does there. tests/system/test_orders.py has a real sensor."""

import time

import pytest

from soundpost.protocol.host import Host
from soundpost.protocol.orders import Answer
from soundpost.protocol.topics import OFFLINE, Topic
from soundpost_trainer.fleet.changes import queue, review, verdicts
from soundpost_trainer.fleet.registry import backup, orders, sensors
from soundpost_trainer.fleet.service import intake
from tests.support.fleet import tell


@pytest.fixture
def connect(registry, pond):
    def connect():
        tell(registry, pond.state(host=Host(version="0.3.0"), trusted_keys=(registry.fact("key"),)))

    connect()
    return connect


@pytest.mark.parametrize("is_given_again", [False, True])
def test_an_order_waits_for_a_week_from_when_it_was_last_given(registry, connect, is_given_again):
    intake.take(registry, "pond", Topic.STATUS, OFFLINE)
    job = orders.give(registry, "pond", "restart")
    registry.update("orders", {"id": job.id}, created=time.time() - orders.PATIENCE_S - 1)
    if is_given_again:
        orders.give(registry, "pond", "restart")
    assert orders.due(registry) == []
    assert orders.latest(registry, "pond", "restart").status == ("pending" if is_given_again else "expired")
    connect()
    assert len(orders.due(registry)) == is_given_again


def test_an_order_in_a_backup_is_not_given_again(registry, connect, tmp_path):
    orders.give(registry, "pond", "restart")
    backup.back_up(registry, tmp_path / "backup.zip")
    assert orders.due(backup.restore(tmp_path / "backup.zip", tmp_path / "restored")) == []


def test_enrolling_afresh_leaves_nothing_of_the_old_place_that_needs_attention(registry, pond, connect):
    pond.publish()
    tell(registry, pond.drift("stop", kind="stopped", state="pump", lasted_s=600))
    review.call_fault(registry, "pond", pond.drifts(1), name="squeal")
    pond.drifts(2)
    pond.hear(100)
    assert sensors.summaries(registry, "pond")[0].attention == ("stopped", "awaiting review")
    tell(registry, pond.make(Answer, job=orders.give(registry, "pond", "enrol").job))
    assert sensors.summaries(registry, "pond")[0].attention == ()
    assert (queue.places(registry), verdicts.faults(registry, "pond")) == ([], [])

from msgspec.structs import replace

from soundpost.background.signature import EXPLAINED, NEARLY, Norm
from soundpost.background.tracker import Tracker
from tests.support.plant import cycles, pump_model, room, room_model


def following(states, rows):
    tracker = Tracker(states)
    return tracker, [surprises for row in rows if (surprises := tracker.update(row)) is not None]


def test_a_state_entered_on_seconds_of_two_runs_began_with_the_second():
    tracker, _ = following(pump_model().site.states, [*cycles(1), *room(120), *room(8, "pump")])
    tracker.enter(tracker.current, tracker.history.latest(tracker.current.id, 20))
    assert 4 <= tracker.moved.since_s <= 8


def test_audio_just_outside_a_trained_state_is_learned_while_that_state_is_new_to_the_sensor():
    (state,), rows = room_model().site.states, room(600)
    mean = state.norm.mean.copy()
    mean[40:44] -= (EXPLAINED + NEARLY) / 2 * state.norm.spread[40:44]
    _, surprises = following([replace(state, norm=Norm(mean, state.norm.variance, state.norm.jitter, 0 * mean))], rows)
    assert min(surprise[0] for surprise in surprises[:2]) > EXPLAINED
    assert max(surprise[0] for surprise in surprises[-20:]) < EXPLAINED

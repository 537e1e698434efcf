import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d

from soundpost.background import signature as s
from soundpost.features import layout
from tests.support.plant import room


@pytest.mark.parametrize("case", range(5))
def test_a_signature_is_the_third_lowest_second_of_each_column(case):
    rows = np.random.default_rng(case).integers(-3000, 0, (s.WINDOW_S, layout.WIDTH), np.int16)
    x, ours = layout.decode(rows), s.window_of(rows).signature
    for part, columns in (s.FLOOR, layout.FLOOR), (s.POWER, layout.POWER), (s.FLUX, layout.FLUX):
        np.testing.assert_allclose(ours[part], np.sort(x[:, columns], axis=0)[2], rtol=1e-6)
    # Each running maximum has a few of its values twice, in place of those that would reach outside the window.
    for part, span in (s.BEAT, s.BEAT_S), (s.RECURRING, s.PAUSE_S):
        peaks = np.sort(maximum_filter1d(x[:, layout.PEAK], span, axis=0)[span // 2 : -((span - 1) // 2)], axis=0)
        assert (peaks[0] <= ours[part]).all()
        assert (ours[part] <= peaks[2]).all()


def test_events_and_a_little_gain_are_explained_but_a_faint_tone_is_not():
    norm, calm = s.Norm.of(room(600, "pump")), room(30, "pump")
    busy = np.vstack([room(20, "pump", "engine", last_db=20), calm[:10]])
    for rows in calm, busy, room(30, "pump", last_db=2.5):
        assert norm.surprise(s.window_of(rows).signature)[0] < s.EXPLAINED
    assert norm.surprise(s.window_of(room(30, "pump", "squeal")).signature)[0] > s.EXPLAINED


def test_stacked_norms_give_what_each_gives_alone():
    quiet, running = s.Norm.of(room(90)), s.Norm.of(room(90, "pump"))
    norms = [quiet, running, s.Norm.of(room(90, "pump", "squeal")).against(running)]
    heard = s.window_of(room(30, "pump", "squeal", last_db=-2)).signature
    np.testing.assert_allclose(s.Norm.stack(norms).surprise(heard), [norm.surprise(heard) for norm in norms], rtol=1e-5)


def test_each_step_through_the_rows_has_its_window_and_too_few_are_repeated():
    rows = np.random.default_rng(0).integers(-3000, 0, (59, layout.WIDTH), np.int16)
    signatures, jitters = s.windows_of(rows)
    assert len(signatures) == 3
    ordered = np.sort(layout.decode(rows[20:50]), axis=0)
    floor = np.pad(ordered[2, layout.FLOOR], 2, "edge")
    np.testing.assert_allclose(signatures[2, s.TONALITY], ordered[2, layout.TONALITY])
    np.testing.assert_allclose(signatures[2, s.TONE], floor[2:-2] - (floor[:-4] + floor[4:]) / 2, atol=1e-5)
    np.testing.assert_allclose(jitters[2, s.POWER], (ordered[12] - ordered[2])[layout.POWER])
    np.testing.assert_array_equal(s.windows_of(rows[:15]), s.windows_of(np.tile(rows[:15], (2, 1))))


@pytest.mark.parametrize("case", range(6))
def test_deviations_and_surprises_are_those_of_the_plain_formulas(case):
    rng = np.random.default_rng(case)
    mean, change = rng.normal(0, 4, (2, 3, s.SIZE)) * [[[1]], [[case % 2]]]
    norms = s.Norm(mean, *rng.random((2, 3, s.SIZE)), change)
    heard = rng.normal(case - 3, 4, (5, 1, s.SIZE)) + rng.uniform(-1, 1, (5, 1, 1)) * change[0]

    residual = heard - mean
    residual[..., s.LEVELS] -= np.sort(residual[..., s.POWER])[..., 16:17].clip(-s.GAIN_DB, s.GAIN_DB)
    np.testing.assert_allclose(s.without_gain(heard - mean), residual, atol=1e-5)
    weighted = change / norms.spread**2
    strength = 1 + np.vecdot(residual, weighted) / (np.vecdot(change, weighted) + 1e-9)
    z = (residual - (strength.clip(*s.STRENGTHS) - 1)[..., None] * change) / norms.spread
    np.testing.assert_allclose(norms.deviations(heard), z, atol=1e-4)
    sizes = np.maximum(z, z * s.FALL) ** 2
    expected = [np.sort(x)[..., -s.COUNTED :].mean(axis=-1) ** 0.5 for x in (np.delete(sizes, s.RECURRING, -1), sizes)]
    np.testing.assert_allclose(norms.surprise(heard), np.stack(expected, axis=-1), rtol=1e-4)


def test_a_faint_change_is_not_heard_in_the_state_that_it_changed_though_its_bounds_reach_there():
    running = s.Norm.of(room(90, "pump"))
    faint = s.Norm.of(room(90, "pump", "squeal", last_db=-12)).against(running)
    assert faint.surprise(running.mean)[1] < s.NEARLY
    assert not faint.is_heard_in(running.mean)
    assert faint.is_heard_in(faint.mean)

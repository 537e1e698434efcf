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

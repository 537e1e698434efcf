import numpy as np

from soundpost.background import bank
from soundpost.background.bank import Bank, KnownState
from soundpost.background.signature import EXPLAINED, POWER, SIZE, Norm, Window

STILL = np.zeros(SIZE, np.float32)


def known(mean, standing="unknown", at=0):
    return KnownState(str(at), Norm.around(Window(mean, STILL), STILL), standing, last_heard=at, arrivals=[at])


def test_with_no_model_the_online_mixture_learns_a_states_mean_and_spread_and_then_stands_still():
    rng, spread = np.random.default_rng(0), np.linspace(0.3, 0.6, SIZE)
    signatures = rng.normal(0, spread, (bank.LEARNING_WINDOWS[True], SIZE))
    state = known(signatures[0], "normal")
    assert all(state.learn(Window(signature, STILL)) for signature in signatures)
    assert np.abs(state.norm.mean - signatures.mean(axis=0)).max() < 0.05
    assert np.corrcoef(state.norm.variance, signatures.var(axis=0))[0, 1] > 0.9
    assert not state.learn(Window(signatures[0] + 1, STILL))


def test_the_bank_is_bounded_and_forgets_the_stalest_state_but_never_a_normal_one():
    states = Bank(())
    states.add(known(STILL, "normal"))
    for n in range(1, 3 * bank.MOST_LEARNED):
        states.add(known(STILL + n, at=n * 86_400))
    assert len(states.states) == bank.MOST_LEARNED + 1
    assert [state.last_heard // 86_400 for state in states.states[:2]] == [0, 2 * bank.MOST_LEARNED]


def test_a_place_that_never_sounds_the_same_twice_widens_its_states_but_only_where_it_varies():
    def surprises(apart_s):
        rng, states = np.random.default_rng(0), Bank(())
        for n in range(12):
            mean = STILL.copy()
            mean[POWER][:8] = rng.normal(0, 6, 8)
            states.add(known(mean, at=n * apart_s))
        gust, whine = states.states[0].norm.mean.copy(), states.states[0].norm.mean.copy()
        gust[POWER][:8] += 4
        whine[POWER][-8:] += 4
        return [states.norms.surprise(signature)[0, 0] < EXPLAINED for signature in (gust, whine)]

    assert surprises(1800) == [True, False]
    assert surprises(86_400) == [False, False]


def test_a_state_that_is_wider_than_its_place_wanders_gets_no_wider():
    states = Bank((), wander=STILL + 9)
    for variance in 0, 16:
        states.add(KnownState(str(variance), Norm.around(Window(STILL, STILL), STILL + variance), "normal"))
    assert np.allclose(states.norms.spread[0], 3)
    assert np.allclose(states.norms.spread[1], states.states[1].norm.spread)

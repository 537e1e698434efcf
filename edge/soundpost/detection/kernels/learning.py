"""Which seconds the running background learns. scorer.py gives the rules' settings, and their reasons."""

from soundpost.detection.inputs import COUNTS, KNOWN_HIGHEST, SECOND, WITHIN, Rank, quantile
from soundpost.detection.kernels.memory import remember
from soundpost.detection.records import HISTORY_S, RECENT_S
from soundpost.features.layout import LEVEL
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import offset

_HIGH, _LOWEST = (int(quantile(rank, LEVEL)) for rank in (Rank.HIGH, Rank.LOWEST))


@kernel
def hold_back(state: Memory) -> None:
    """The second of the latest verdict is not to be learned, and nor is the rest of its sound."""
    state.kept_out = state.sure = state.heard - 2
    state.give_way_at = state.sure + state.trust * min(max(state.learned - state.sounding_s, 2), HISTORY_S)


@kernel
def weigh(state: Memory, log_odds: float) -> None:
    """With the verdict on the second before the latest."""
    second = state.heard - 2
    state.sounding_s = state.sounding_s + 1 if log_odds > 0 or state.loud else 0
    goes_on = second - state.sure <= 2
    state.evidence = max(state.evidence + log_odds - state.kept_out_from, 0.0) if log_odds > 0 else 0.0
    sure = state.evidence > (state.young_doubt if state.learned < state.grown_s else 0.0)
    if sure or (goes_on and log_odds > 0) or (state.loud and (goes_on or state.learned > state.young_s)):
        if not goes_on:
            hold_back(state)
        elif second < state.give_way_at:
            state.kept_out = second
        state.sure = second


@kernel
def catch_up(state: Memory) -> None:
    """Learns the seconds that are due, but not those beside one that is kept out, which may hold scraps of it.

    A second waits for the verdicts on the next ones, except while there is hardly any background.
    """
    while state.heard - state.decided > min(RECENT_S - 1, state.learned // 2):
        if state.decided > state.kept_out + 1 or not state.learned:
            remember(state, offset(state.recent, state.decided % RECENT_S * SECOND))
        state.decided += 1


@kernel
def is_loud(state: Memory, has_site: bool) -> bool:
    """Of the latest second."""
    values = state.values
    level = values[LEVEL]
    if level > state.full_dbfs * COUNTS and not values[WITHIN]:
        return True
    loud = bool(level > values[_HIGH] + state.loud_db * COUNTS)
    if has_site:
        return loud and level > values[KNOWN_HIGHEST + LEVEL] + state.loud_db / 2 * COUNTS
    if loud or state.learned > state.young_s or values[WITHIN]:
        return loud
    first, last = state.over_quiet_db[0], state.over_quiet_db[1]
    return bool(level > values[_LOWEST] + (first + (last - first) * state.learned / state.young_s) * COUNTS)

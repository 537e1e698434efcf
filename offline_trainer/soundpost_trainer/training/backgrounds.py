"""Finds the backgrounds in rows that nobody has labelled."""

import numpy as np

from soundpost.arrays import Flags, Floats, Rows
from soundpost.background.profile import distances_db, profile_of
from soundpost.detection.scorer import Scorer
from soundpost.features import layout

STRETCH_S = 40
ALIKE_DB = 3.0
MOST_PROFILES = 48


def standing_out(rows: Rows, *, block_s: int) -> Flags:
    """The default method's verdicts with no model, each block judged against the whole of itself."""
    flags: list[bool] = []
    method = Scorer(None)
    for start in range(0, len(rows), block_s):
        block = rows[start : start + block_s]
        method.rebase(rows[max(0, start + len(block) - block_s) : start + block_s])
        verdicts = [verdict for row in block for verdict in method.update(row)] + method.flush()
        flags += [verdict.log_odds > 0 for verdict in verdicts]
    return np.array(flags, bool)


def find_profiles(background: Rows) -> Floats:
    """One profile for each group of stretches that sound alike, from background rows in time order."""
    stretches = np.array_split(layout.decode(background), max(len(background) // STRETCH_S, 1))
    profiles = np.array([profile_of(stretch) for stretch in stretches])
    # Farthest first from the most typical, so that a rare hour gets a profile as surely as a common one.
    distances = [distances_db(profiles, profiles[distances_db(profiles, np.median(profiles, axis=0)).argmin()])]
    while len(distances) < MOST_PROFILES and (nearest := np.min(distances, axis=0)).max() > ALIKE_DB:
        distances.append(distances_db(profiles, profiles[nearest.argmax()]))
    groups = np.argmin(distances, axis=0)
    return np.array([profile_of(np.vstack([stretches[n] for n in np.flatnonzero(groups == g)])) for g in set(groups)])

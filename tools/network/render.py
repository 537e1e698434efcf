"""Mixes the network's training audio, and keeps its rows: python -m tools.network.render CORPUS OUT."""

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from soundpost.features.layout import LEVEL, STEP
from tools.network.places import Visit, two_visits, within_events
from tools.network.sources import Corpus, Kinds

WITHIN_EVERY = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds backgrounds/, layers/, esc10/, forest-day/ and learn/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--places", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first place's number, which is also the seed")
    parser.add_argument("--without", nargs="*", default=[], help="ambiences and classes to leave out")
    args = parser.parse_args()
    corpus, rng = Corpus.read(args.corpus, args.without), np.random.default_rng(args.first)
    kinds = Kinds(corpus, rng)
    args.out.mkdir(parents=True, exist_ok=True)
    for place in trange(args.first, args.first + args.places, disable=None):
        kinds.renew(rng)
        if place % WITHIN_EVERY:
            visits = two_visits(corpus, kinds, rng)
        else:
            visits = [within_events(corpus, kinds, rng) for _ in range(2)]
        if np.mean([visit.rows[:, LEVEL] * STEP[LEVEL] < -100 for visit in visits]) > 0.01:
            continue  # Its recording has gaps of silence, which no detector is asked to judge.
        fields = {name: [getattr(visit, name) for visit in visits] for name in Visit._fields}
        np.savez(args.out / f"place{place:05}.npz", allow_pickle=False, **fields)


if __name__ == "__main__":
    main()

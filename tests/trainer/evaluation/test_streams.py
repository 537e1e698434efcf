from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from soundpost.batch.reading import Source
from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.scene_lists import Entry
from soundpost_trainer.evaluation import streams


def groups(count, size):
    return [[Path(f"{group}/{n}.wav") for n in range(size)] for group in range(count)]


def events(folder, count, size):
    for group in groups(count, size):
        for path in group:
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).touch()
    return folder


@pytest.mark.parametrize("kinds", [3, 6, 20])
def test_each_scenario_deals_its_sounds_as_the_paper_describes(kinds):
    t1, t2, t3 = (streams.deal(name, groups(kinds, 10), 6, np.random.default_rng(0)) for name in streams.SCENARIOS)
    assert [len(own) for own in t1] == [3] * 6
    assert all(len({path.parent for path in own}) == 1 and len(own) > 3 for own in t2)
    for dealt in t1, t2:
        assert max(Counter(path for own in dealt for path in own).values()) == 1
    assert min(Counter(path for own in t3 for path in own).values()) >= 2


@pytest.mark.parametrize("places", [1, 2, 3, 4, 5, 12])
def test_training_tuning_and_scoring_share_no_audio(tmp_path, places):
    entries = [Entry(Source.of(f"{s}{n}.wav"), s, f"{s}{n % places}") for s in "abc" for n in range(24)]
    place = {entry.source.path: entry.place for entry in entries}
    plan = streams.plan(entries, events(tmp_path, 5, 3), clips=50, seed=0)
    parts = [plan.training, *([r for recipes in part.values() for r in recipes] for part in plan[1:])]
    for first, second in combinations(parts, 2):
        assert not {path for r in first for path in r.events} & {path for r in second for path in r.events}
        for a in {r.piece for r in first}:
            assert not any(place[a.path] == place[b.path] and b.start < a.end for _, b, *_ in second)
    assert not any(recipe.events for recipe in plan.training)
    for recipes in plan.scoring.values():
        assert Counter(recipe.scene for recipe in recipes) == dict.fromkeys("abc", 50)
        assert [bool(recipe.events) for recipe in recipes] == [False] * 30 + [True] * 120
    assert plan == streams.plan(entries, tmp_path, clips=50, seed=0)
    assert plan != streams.plan(entries, tmp_path, clips=50, seed=1)


def test_too_few_event_sounds_are_refused(tmp_path):
    with pytest.raises(SoundpostError, match="holds 3 event sounds, and 2 scenes need at least 4"):
        streams.plan([Entry(Source.of(f"{s}.wav"), s) for s in "ab"], events(tmp_path, 3, 1), clips=10, seed=0)


def test_a_clip_holds_only_its_own_stretch_of_the_recording():
    recording = np.r_[np.full(8000, 1000), np.tile([-1000, 0], 4000)].astype(np.float32)
    audio = streams.mix(recording, streams.Recipe("a", streams.Piece(Path(), 0.5, 1.0), (), seed=0))
    assert len(audio) == 160_000
    assert audio.max() == 0
    assert -54 <= 20 * np.log10(audio.std()) <= -42

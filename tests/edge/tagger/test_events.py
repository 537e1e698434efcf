import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.protocol.settings import Rules
from soundpost.results import Second
from soundpost.tagger.events import EventTagger
from soundpost.tagger.rules import matches, may_hold, unknown, unknown_names
from tests.support.results import event_end, event_start


def follow(start, end, *, inner=None, fails_at=None, sampling=False, **options):
    """Each sample holds its own second's number, and the scorer names the seconds that it is given."""
    asked = []

    def score(samples):
        asked.append(len(samples) / 16_000)
        if fails_at in samples:
            raise SoundpostError("broken")
        return {str(t): 1 - t / 1000 for t in np.unique(samples)}

    tagger, answers, stretches = EventTagger(score, min_score=0.3, **options), [], []
    tagger.sampling = sampling
    for t in range(1, end + 101):
        tagger.hear(t - 1, np.full(16_000, t - 1, np.int16))
        results = [Second(t - 1, start <= t - 1 < end, 0, 0, None)]
        for first, last in filter(None, [inner, (start, end)]):
            results += [event_start(first)] * (t == first + 2) + [event_end(first, last)] * (t == last + 5)
        answers += filter(None, map(tagger.update, results))
        stretches += tagger.take_stretches()
    tagger.finish()
    return *answers, asked, stretches + tagger.take_stretches()


def seconds(names):
    return sorted(map(int, dict(names)))


def test_only_the_event_is_tagged():
    start, end, asked, _ = follow(100, 107)
    assert seconds(start.tags) == [100, 101]
    assert seconds(end.tags) == list(range(100, 107))
    assert end.tags[0] == ("100", 0.9)
    assert sum(asked) <= 8


def covered(stretches):
    return sorted(second for stretch in stretches for second in range(stretch.start, stretch.end))


def test_all_of_a_long_event_is_heard_once_though_another_sounds_within_it():
    _, _, inner, outer, asked, stretches = follow(100, 400, inner=(300, 304))
    assert covered(stretches) == list(range(100, 400))
    assert {300, 301, 302, 303} <= set(seconds(inner.tags)) <= set(range(297, 310))
    assert len(outer.tags) == 16
    assert max(asked) <= 3.5


def test_between_events_it_hears_everything_or_a_second_in_ten():
    _, end, _, stretches = follow(100, 107, always=True)
    assert covered(stretches) == list(range(207))
    assert set(range(100, 107)) <= set(seconds(end.tags)) <= set(range(99, 107))
    assert covered(follow(100, 107, sampling=True)[-1]) == sorted({*range(0, 207, 10), *range(100, 107)})


@pytest.mark.parametrize(("end", "clip_s"), [(103, 20), (119, 20), (150, 20), (150, 120), (300, 120), (110, 1)])
def test_all_of_the_clip_is_heard_but_its_margins_make_no_tag(end, clip_s):
    tagged = follow(100, end, clip_s=clip_s)[1]
    assert set(seconds(tagged.in_clip)) >= set(range(99, min(end + 1, 99 + clip_s)))
    assert set(seconds(tagged.tags)) <= set(range(100, end))


@pytest.mark.parametrize("fails_at", [99, 100, 104, 110])
def test_a_failure_anywhere_leaves_the_clip_unknown(fails_at):
    tagged = follow(100, 110, clip_s=20, fails_at=fails_at)[1]
    assert tagged.in_clip is None
    assert "108" in dict(tagged.tags)


def test_rules_match_whole_names_or_synonyms_in_any_case():
    assert matches(["BABY  cry"], [None, "Baby cry, infant cry"])
    assert matches(["baby cry, infant cry"], ["Baby cry, infant cry"])
    assert matches(["Cafe\u0301"], ["caf\u00e9"])
    assert not matches(["cry", "speech"], ["Baby cry, infant cry", "Speech synthesizer", None])
    assert unknown(["speach", "dog"], ["Speech", "Dog"]) == ["speach"]


def test_a_faint_chance_of_any_kind_of_speech_counts():
    assert may_hold(["Speech"], {"Whispering": 0.06, "Dog": 0.9})
    assert not may_hold(["Speech"], {"Speech": 0.01, "Dog": 0.9})
    assert not may_hold(["Cat"], {"Whispering": 0.9})


def test_a_name_that_cannot_match_is_given_with_the_nearest():
    rules = Rules(always_notify=("smoke alram", "DOG"), notify_after_s={"running water": 600}, no_clip=("zzz",))
    found = unknown_names(rules, ["Smoke detector, smoke alarm", "Dog", "Water", "Rain"])
    assert [(name.rule, name.name, name.nearest[:1]) for name in found] == [
        ("always_notify", "smoke alram", ("smoke alarm",)),
        ("notify_after_s", "running water", ("water",)),
        ("no_clip", "zzz", ()),
    ]

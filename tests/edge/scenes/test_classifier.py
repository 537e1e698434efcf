from itertools import groupby

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model
from soundpost.scenes.classifier import SceneTracker, name_scene
from soundpost_trainer.evaluation.synthesis import to_samples
from tests.support.scenes import TRAINED, scene_audio, scene_rows, trained_scenes


def reported(*stretches):
    tracker, said = SceneTracker(trained_scenes()), []
    for row in np.concatenate(stretches):
        tracker.update(row)
        said.append(tracker.scene)
    return said


def changes(said):
    return [scene for scene, _ in groupby(said)]


@pytest.mark.parametrize("scene", TRAINED)
@pytest.mark.parametrize("gain_db", [-20, 0, 12])
def test_a_new_recording_is_named_at_any_gain(scene, gain_db):
    naming = name_scene(trained_scenes(), extract(to_samples(scene_audio(scene, 10) * 10 ** (gain_db / 20))))
    assert (naming.scene, naming.known) == (scene, True)


def test_a_loud_event_over_most_of_a_clip_does_not_outvote_the_quiet_seconds():
    audio = scene_audio("field", 10)
    audio[: 7 * RATE] += 4 * scene_audio("pump room", 7, seed=1)
    rows = extract(to_samples(audio))
    assert name_scene(trained_scenes(), rows).scene == "field"
    assert name_scene(replace(trained_scenes(), backgrounds=False), rows).scene == "pump room"


def test_a_strange_recording_gets_the_best_scene_but_is_not_known():
    naming = name_scene(trained_scenes(), scene_rows("alarm", 10))
    assert naming.scene in TRAINED
    assert not naming.known


def test_scoring_all_scenes_at_once_equals_scoring_each():
    scenes = trained_scenes()
    first, second, _ = scenes.mixtures.values()
    pair = replace(
        first,
        weights=np.array([0.3, 0.7]),
        means=np.vstack([first.means, second.means]),
        variances=np.vstack([first.variances, second.variances]),
    )
    scenes = replace(scenes, mixtures=scenes.mixtures | {"pump room": pair})
    x = scenes.vectors(scene_rows("field", 10))
    each = np.transpose([mixture.log_likelihood(x) for mixture in scenes.mixtures.values()])
    np.testing.assert_allclose(scenes.log_likelihoods(x), each)


def test_scenes_survive_the_model_file():
    rows = scene_rows("workshop", 10)
    assert name_scene(loads(dumps(Model(scenes=trained_scenes()))).scenes, rows) == name_scene(trained_scenes(), rows)


def test_scenes_whose_parts_disagree_are_refused():
    with pytest.raises(ValueError, match="lacks its examples or its limit"):
        replace(trained_scenes(), least_fits=np.zeros(2))


def test_the_tracker_follows_a_lasting_change():
    said = reported(scene_rows("field", 90), scene_rows("pump room", 90))
    assert said.index("field") == 29
    assert changes(said) == ["unknown", "field", "pump room"]


def test_the_tracker_ignores_brief_visits():
    field, pump = scene_rows("field", 90), scene_rows("pump room", 90)
    assert changes(reported(field, pump[:20], field[:45], scene_rows("alarm", 10), field)) == ["unknown", "field"]


def test_the_tracker_does_not_flicker_between_two_scenes_that_take_turns():
    field, pump = scene_rows("field", 90), scene_rows("pump room", 90)
    turns = [rows[start : start + 10] for start in range(0, 90, 10) for rows in (pump, field)]
    assert len(changes(reported(field, *turns, *turns))) <= 3


@pytest.mark.parametrize("other", ["alarm", "motor", "silence"])
def test_the_tracker_says_unknown_where_no_scene_fits(other):
    rows = extract(np.zeros(90 * RATE, np.int16)) if other == "silence" else scene_rows(other, 90)
    field = scene_rows("field", 90)
    assert changes(reported(field, rows, field)) == ["unknown", "field", "unknown", "field"]

import json

import numpy as np
import pytest

from soundpost.model.file import load, save
from soundpost.model.model import Model
from soundpost.scenes.classifier import SceneTracker
from soundpost_trainer.evaluation.synthesis import SOUNDS, to_samples
from tests.support.commands import soundpost
from tests.support.scenes import TRAINED, scene_audio, scene_rows, trained_scenes, write_scene
from tests.support.sites import write_wav
from tests.support.tflite import tone, write_tagger


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for scene in TRAINED:
        for n in range(3):
            write_scene(folder / scene / f"{n}.wav", scene, 20, seed=n)
    return folder


@pytest.fixture
def model(tmp_path):
    save(Model(scenes=trained_scenes()), tmp_path / "scenes.model")
    return tmp_path / "scenes.model"


def scenes_of(outcome):
    return [line["scene"] for line in outcome.lines("scene")]


def test_train_then_classify_in_order(folder, tmp_path):
    assert soundpost("train", "--scenes", folder, "-o", tmp_path / "m").status == 0
    truth = ["workshop", "field", "pump room", "field"]
    files = [write_scene(tmp_path / f"{9 - n}.wav", scene, 3 + 9 * n, seed=50) for n, scene in enumerate(truth)]
    outcome = soundpost("classify", *files, "--model", tmp_path / "m", "--json")
    assert (outcome.status, scenes_of(outcome)) == (0, truth)
    assert [line["file"] for line in outcome.lines()] == list(map(str, files))
    assert soundpost("classify", *files, "--model", tmp_path / "m", "--json", "--jobs", 2) == outcome
    assert soundpost("classify", files[0], "--model", tmp_path / "m").out.startswith("workshop")


def test_train_on_a_meta_file(folder, tmp_path):
    rows = [f"{file}\t{file.parent.name}/inside\tb0{file.stem}\n" for file in folder.glob("*/*.wav")]
    (tmp_path / "meta.txt").write_text("".join(rows))
    assert soundpost("train", "--scenes", tmp_path / "meta.txt", "-o", tmp_path / "m").status == 0
    assert load(tmp_path / "m").scenes.names == [f"{scene}/inside" for scene in TRAINED]


@pytest.mark.parametrize(
    ("seconds", "message"),
    [
        ({"a": 9}, "holds 1 scene"),
        ({"a": 9, "Unknown": 9}, "rename"),
        ({"a": 9, "b\x1b": 9}, "printable"),
        ({"a": 9, "b": 2}, "'b' has 2 s of sound"),
    ],
)
def test_scenes_that_cannot_be_trained_are_refused(tmp_path, seconds, message):
    for name, length in seconds.items():
        write_scene(tmp_path / name / "0.wav", "field", length)
    outcome = soundpost("train", "--scenes", tmp_path, "-o", tmp_path / "m")
    assert outcome.status == 1
    assert message in outcome.err
    assert not (tmp_path / "m").exists()


def test_one_short_recording_a_scene_is_enough(tmp_path):
    files = [write_scene(tmp_path / "in" / scene / "0.wav", scene, 6) for scene in TRAINED]
    assert soundpost("train", "--scenes", tmp_path / "in", "-o", tmp_path / "m").status == 0
    assert scenes_of(soundpost("classify", *files, "-m", tmp_path / "m", "--json")) == list(TRAINED)


def test_short_silent_and_damaged_files(model, tmp_path):
    short = write_wav(tmp_path / "short.wav", to_samples(scene_audio("pump room", 1))[:8000])
    silent = write_wav(tmp_path / "silent.wav", np.zeros(32_000, np.int16))
    (tmp_path / "bad.wav").write_text("no audio")
    outcome = soundpost("classify", short, tmp_path / "bad.wav", silent, "--model", model, "--json")
    assert (outcome.status, scenes_of(outcome)) == (1, ["pump room", "unknown"])
    assert "bad.wav" in outcome.err
    assert "silent.wav: it is silent" in outcome.err


def test_a_model_without_scenes_is_refused(tmp_path):
    save(Model(), tmp_path / "m")
    assert "holds no scenes" in soundpost("classify", "a.wav", "--model", tmp_path / "m").err


def test_a_tagger_parts_scenes_that_the_features_cannot(model, tmp_path):
    pitches = {"low": 6000, "high": 6020}  # Within one FFT bin.
    tagger = write_tagger(tmp_path / "tones.tflite", pitches)

    def write(path, name, seed):
        path.parent.mkdir(parents=True, exist_ok=True)
        return write_wav(path, to_samples(scene_audio("field", 6, seed)) + tone(pitches[name], 6))

    for name in pitches:
        for n in range(4):
            write(tmp_path / "in" / name / f"{n}.wav", name, n)
    assert soundpost("train", "--scenes", tmp_path / "in", "--tagger", tagger, "-o", tmp_path / "m").status == 0
    files = [write(tmp_path / f"{name}.wav", name, 9) for name in pitches]
    helped = soundpost("classify", *files, "-m", tmp_path / "m", "--json", "--tagger", tagger)
    alone = soundpost("classify", *files, "-m", tmp_path / "m", "--json")
    assert scenes_of(helped) == list(pitches)
    assert min(line["score"] for line in helped.lines()) > max(line["score"] for line in alone.lines())
    assert alone.status == 0
    assert "trained with the tagger tones.tflite" in alone.err

    other = write_tagger(tmp_path / "other.tflite", {"a": 500, "b": 900})
    assert "another tagger" in soundpost("classify", *files, "-m", tmp_path / "m", "--tagger", other).err
    assert "without a tagger" in soundpost("classify", *files, "-m", model, "--tagger", tagger).err


def test_a_model_with_a_tagger_reports_its_scene_from_rows_alone(folder, tmp_path):
    tagger = write_tagger(tmp_path / "tones.tflite", {"a": 500, "b": 900})
    assert soundpost("train", "--scenes", folder, "--tagger", tagger, "-o", tmp_path / "m").status == 0
    tracker = SceneTracker(load(tmp_path / "m").scenes)
    for row in scene_rows("pump room", 90):
        tracker.update(row)
    assert tracker.scene == "pump room"


def test_prequential_names_each_clip_before_it_learns_from_it(model, tmp_path):
    clip, before = write_scene(tmp_path / "clips" / "hiss.wav", "hiss"), model.read_bytes()
    (first,) = scenes_of(soundpost("classify", clip, "-m", model, "--json"))
    label = next(scene for scene in TRAINED if scene != first)
    (tmp_path / "s.tsv").write_text(f"file\tscene\nclips/hiss.wav\t{label.upper()}\n{clip}\t{label}\n{clip}\tmoon\n")
    outcome = soundpost("prequential", tmp_path / "s.tsv", "-m", model, "--json", "--detector", "every:1")
    assert (outcome.status, scenes_of(outcome)) == (0, [first, label, label])
    assert [line["adapted"] for line in outcome.lines()] == [True, True, False]
    assert "no scene 'moon'" in outcome.err
    assert "Accuracy 0.333" in outcome.err
    assert "Accuracy 0.000" in soundpost("prequential", tmp_path / "s.tsv", "-m", model, "--adaptor", "none").out
    assert model.read_bytes() == before


@pytest.mark.parametrize("detector", ["every:0", "every:", "every:1.5", "ddm"])
def test_a_bad_detector_is_refused(model, detector):
    outcome = soundpost("prequential", "s.tsv", "-m", model, "--detector", detector)
    assert outcome.status == 2
    assert "every:N" in outcome.err


def test_compare_writes_the_table_and_the_plots_and_scores_the_best_tuned(folder, tmp_path):
    rng = np.random.default_rng(0)
    for name, sound in SOUNDS.items():
        (tmp_path / "events" / name).mkdir(parents=True)
        for n in range(2):
            write_wav(tmp_path / "events" / name / f"{n}.wav", to_samples(sound(4, rng)))
    words = "compare", folder, tmp_path / "events", "-o", tmp_path / "out", "--clips", 10
    outcome = soundpost(*words)
    assert outcome.status == 0
    assert outcome.out == (tmp_path / "out/table.md").read_text()
    assert all((tmp_path / "out" / name).read_bytes()[1:4] == b"PNG" for name in ("accuracy.png", "sweep.png"))
    runs = [json.loads(line) for line in (tmp_path / "out/runs.jsonl").read_text().splitlines()]
    scored = [run for run in runs if run["type"] == "scored"]
    assert len(scored) == (1 + 2 * (3 + 4)) * 3
    assert min(run["accuracy"] for run in scored) > 0.6
    for chosen in (run for run in scored if run["detector"] in ("KD3", "ADWIN", "HDDM")):
        totals = {}
        for run in runs:
            if (run["type"], run["adaptor"], run["detector"]) == ("tuning", chosen["adaptor"], chosen["detector"]):
                totals[str(run["settings"])] = totals.get(str(run["settings"]), 0) + run["accuracy"]
        assert len(totals) >= 6
        assert totals[str(chosen["settings"])] == pytest.approx(max(totals.values()), abs=1e-3)
    assert "add --overwrite" in soundpost(*words).err

import re
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.model.file import load, save
from soundpost_trainer.adaptation.merge import merge_evidence
from soundpost_trainer.evaluation.synthesis import breeze, engine, soundscape
from tests.support.commands import soundpost
from tests.support.sites import evidence_of, heard, trained_model, write_wav
from tests.support.sounds import model_knowing


def labelled(path, seconds, seed):
    samples, labels = soundscape(seconds, seed=seed)
    path.with_suffix(".txt").write_text("".join(f"{start}\t{end}\t{name}\n" for start, end, name in labels))
    write_wav(path, samples)
    return labels


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    labelled(folder / "a.wav", 150, 1)
    write_wav(folder / "b.flac", soundscape(60, seed=2)[0])
    return folder


@pytest.fixture(scope="module")
def leak(tmp_path_factory):
    """Three files, with a hum from the second on."""
    folder = tmp_path_factory.mktemp("leak")
    for n, part in enumerate(np.split(soundscape(900, seed=5, hum_from_s=300)[0], 3)):
        write_wav(folder / f"{n}.wav", part)
    return folder


@pytest.fixture
def model(tmp_path):
    save(trained_model(), tmp_path / "site.model")
    return tmp_path / "site.model"


def test_train_counts_each_kind_and_gives_one_model_whatever_the_jobs(site, tmp_path):
    done = soundpost("train", site, "-o", tmp_path / "a")
    assert (done.status, done.err) == (0, "")
    seconds = {kind: int(count) for kind, count in re.findall(r"(\w+ground|unlabelled) +(\d+) s", done.out)}
    assert sum(seconds.values()) == 210
    assert seconds["foreground"] == pytest.approx(sum(b - a for a, b, _ in heard(150, seed=1)[1]), abs=3)
    assert 60 <= seconds["unlabelled"] < 70
    soundpost("train", site, "--jobs", 2, "-o", tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    soundpost("train", site, "--lambda", 0, "-o", tmp_path / "b")
    with_unlabelled, without = (load(tmp_path / name).site.classes.background.means for name in "ab")
    assert not np.array_equal(with_unlabelled, without)


def test_one_model_can_hold_a_site_its_sounds_and_scenes(site, tmp_path):
    for name, hum_from_s in {"calm": None, "leak": 0}.items():
        (tmp_path / name).mkdir()
        write_wav(tmp_path / name / "a.wav", soundscape(30, seed=1, events=False, hum_from_s=hum_from_s)[0])
    assert soundpost("train", site, "--scenes", tmp_path, "-o", tmp_path / "m").status == 0
    (facts,) = soundpost("inspect", tmp_path / "m", "--json").lines()
    assert (facts["scenes"], facts["sounds"]) == (["calm", "leak"], ["engine", "knock", "whistle"])
    assert facts["site"]
    assert soundpost("train", "--scenes", tmp_path, "-o", tmp_path / "m").status == 0
    assert "no background to adapt" in soundpost("adapt", tmp_path / "m", site, "-o", tmp_path / "n").err


def test_train_goes_on_past_a_bad_file_and_exits_1(site, tmp_path):
    (shutil.copytree(site, tmp_path / "site") / "0.wav").touch()
    done = soundpost("train", tmp_path / "site", "-o", tmp_path / "m")
    assert done.status == 1
    assert "0.wav: the file is empty" in done.err
    assert load(tmp_path / "m").site


def test_too_little_audio_leaves_the_old_model(tmp_path, model):
    before = model.read_bytes()
    done = soundpost("train", write_wav(tmp_path / "a.wav", soundscape(5, seed=1)[0]), "-o", model)
    assert (done.status, model.read_bytes()) == (1, before)
    assert "a.wav: too little audio" in done.err


@pytest.mark.parametrize(("name", "cause"), [("a.wav", "not a model"), ("a.txt", "not a model"), ("no/m", "folder")])
def test_an_output_that_would_do_harm_is_refused_before_any_work(site, name, cause):
    done = soundpost("train", site, "-o", site / name)
    assert (done.status, done.out) == (1, "")
    assert cause in done.err


def test_evaluate_scores_the_labelled_recordings(site, model):
    done = soundpost("evaluate", site, "--model", model, "--json")
    (figures,) = done.lines()
    labels = heard(150, seed=1)[1]
    assert "b.flac: no labels" in done.err
    assert figures["foreground"]["events"] == figures["foreground"]["events_found"] == len(labels)
    assert min(figures["foreground"]["recall"], figures["background"]["recall"]) > 0.8
    assert set(figures["labels"]) == {name for _, _, name in labels}
    assert f"{len(labels)} of {len(labels)}" in soundpost("evaluate", site, "--model", model).out


def test_evaluate_against_wrong_labels_shows_it(site, model, tmp_path):
    (tmp_path / "wrong.csv").write_text("onset,offset\n2,6\n")
    (figures,) = soundpost(
        "evaluate", site / "b.flac", "-m", model, "--labels", tmp_path / "wrong.csv", "--json"
    ).lines()
    assert figures["foreground"]["events_found"] == 0
    assert figures["false_alerts"] == figures["alerts"] > 0
    assert "no labelled audio" in soundpost("evaluate", site / "b.flac").err


def test_adapt_merges_a_drift_so_that_it_is_no_longer_one(leak, model, tmp_path):
    done = soundpost("adapt", model, leak, "-o", tmp_path / "merged")
    assert done.status == 0
    assert done.out.count("1.wav: drift at") == 2, "the gate's checks say which drift they are of"
    assert "Merged 1 of 1 drift" in done.out
    assert len(load(tmp_path / "merged").lineage) == 2
    for path, drifts in {model: 1, tmp_path / "merged": 0}.items():
        assert len(soundpost("detect", leak, "--continuous", "--model", path, "--json").lines("drift")) == drifts


def test_adapt_without_drift_writes_the_model_unchanged(site, model, tmp_path):
    done = soundpost("adapt", model, site, "-o", tmp_path / "same")
    assert (done.status, (tmp_path / "same").read_bytes()) == (0, model.read_bytes())
    assert "No drift" in done.out


def test_adapt_never_merges_a_known_fault(leak, model, tmp_path):
    evidence = evidence_of(heard(120, seed=6, events=False, hum_from_s=0)[0])
    save(merge_evidence(trained_model(), evidence, standing="fault").model, model)
    done = soundpost("adapt", model, leak, "-o", tmp_path / "same")
    assert (done.status, (tmp_path / "same").read_bytes()) == (0, model.read_bytes())
    assert "knows this sound as a fault" in done.out


def test_adapt_makes_a_sound_normal_that_was_merged_unasked(leak, model, tmp_path):
    merged = merge_evidence(trained_model(), evidence_of(heard(120, seed=6, events=False, hum_from_s=0)[0])).model
    save(replace(merged, unreviewed=("new", "another")), model)
    assert soundpost("adapt", model, leak, "-o", tmp_path / "new").status == 0
    adapted = load(tmp_path / "new")
    assert ([state.standing for state in adapted.site.states], adapted.unreviewed) == (["normal"] * 2, ("another",))


def test_adapt_says_when_the_gate_holds_a_merge_back(model, tmp_path):
    rng = np.random.default_rng(0)
    save(model_knowing("engine"), model)
    sawing = write_wav(tmp_path / "saw.wav", breeze(300, rng) + np.tile(engine(60, rng), 5))
    done = soundpost("adapt", model, sawing, "-o", tmp_path / "same")
    assert (done.status, (tmp_path / "same").read_bytes()) == (0, model.read_bytes())
    assert "FAIL  is no taught sound" in done.out
    assert "held back" in done.out


def test_adapt_writes_nothing_if_it_heard_nothing(model, tmp_path):
    assert soundpost("adapt", model, tmp_path / "gone.wav", "-o", tmp_path / "new").status == 1
    assert not (tmp_path / "new").exists()

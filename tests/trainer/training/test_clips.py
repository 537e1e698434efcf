"""`train --sounds`, and the sounds that it makes."""

import json

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from soundpost.features.layout import RATE
from soundpost.model.file import dumps, load, loads
from soundpost.model.model import Step
from soundpost.sensor.updates.models import completed
from soundpost.sounds.examples import Sounds
from soundpost.sounds.matcher import Heard, Match, Matcher
from soundpost.tagger.model import TaggerModel
from soundpost_trainer.adaptation.teaching import rename, teach, unteach
from soundpost_trainer.evaluation import synthesis
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import keys, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.training.playback import isolated
from soundpost_trainer.training.sounds import added
from tests.support.commands import soundpost
from tests.support.sites import trained_model
from tests.support.sounds import events_of, model_knowing, write_clips
from tests.support.tflite import write_tagger

TONES = {"Whistle": 2_000, "Motor": 180, "Bell": 5_000}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    write_clips(folder / "clips", whistle=["whistle"] * 9 + ["engine"], saw=["engine"] * 6, Noise=["knock"] * 2)
    tagger = write_tagger(folder / "tones.tflite", TONES, window=8_000)
    done = soundpost("train", "--sounds", folder / "clips", "--tagger", tagger, "-o", folder / "sounds.model")
    assert done.status == 0, done.err
    return folder, done.out


@pytest.fixture
def model(trained):
    return load(trained[0] / "sounds.model")


def test_the_table_has_each_sound_and_the_mislabelled_clip(trained, model):
    table, _, doubts = trained[1].partition("mislabelled:")
    assert (model.site, model.sounds.names) == (None, ["saw", "whistle"])
    assert [line.split()[:2] for line in table.splitlines()[4:7]] == [["other", "2"], ["saw", "6"], ["whistle", "10"]]
    assert doubts.count(".wav") == 1
    assert "whistle/09.wav: it sounds like saw" in doubts
    assert "tones.tflite, for the sounds" in soundpost("inspect", trained[0] / "sounds.model").out


@pytest.mark.parametrize("tagger", [None, "same", "another"])
def test_a_place_that_was_never_heard_gets_the_names_with_or_without_the_tagger(trained, tmp_path, tagger):
    samples, labels = synthesis.soundscape(150, seed=8)
    soundfile.write(tmp_path / "place.wav", samples, RATE)
    path = trained[0] / "tones.tflite" if tagger == "same" else write_tagger(tmp_path / "other.tflite", TONES)
    words = ["--model", trained[0] / "sounds.model", *["--tagger", path] * bool(tagger)]
    done = soundpost("detect", tmp_path / "place.wav", "--json", *words)
    said = [line["label"] for line in map(json.loads, done.out.splitlines()) if line["type"] == "event"]
    assert said == [{"whistle": "whistle", "engine": "saw"}.get(name) for *_, name in labels]
    assert ("tagger-free names" in done.err) == (tagger != "same")


def test_a_head_decides_under_a_new_name_but_never_against_a_lesson(trained, model):
    fingerprint, (head,) = TaggerModel(trained[0] / "tones.tflite").fingerprint, model.sounds.heads
    swapped = replace(model.sounds, heads=(replace(head, shared_as=("other", "whistle", "saw")),))
    model, event = rename(replace(model, sounds=swapped), "whistle", "kettle"), events_of("engine")[0]
    heard = Heard(fingerprint, {"Motor": 0.3, "Whistle": 0.05, "Bell": 0.02})
    assert Matcher(model.sounds).name(*event, heard=heard) == Match("kettle")
    assert Matcher(model.sounds).name(*event, heard=heard._replace(fingerprint="another")) == Match("saw")
    assert Matcher(unteach(model, "kettle").sounds).name(*event, heard=heard) == Match()
    corrected = teach(model, events_of("engine"), name="generator", ignore=False).model
    assert Matcher(corrected.sounds).name(*event, heard=heard) == Match("generator")


def test_a_new_version_of_shared_sounds_keeps_a_sensors_lessons_and_names(model):
    own = rename(replace(model, sounds=added(model_knowing("knock").sounds, model.sounds)), "saw", "chainsaw")
    again = loads(dumps(replace(own, sounds=added(own.sounds, model.sounds)))).sounds
    assert (again.names, len(again.taught), len(again.heads)) == (["chainsaw", "knock", "whistle"], 4, 1)
    assert Matcher(again).name(*events_of("engine")[0]) == Match("chainsaw")


def test_sending_one_part_leaves_the_other_alone(model, tmp_path):
    keys.ensure(registry := Registry(tmp_path, create=True))
    place = replace(trained_model(), sounds=None)
    for sensor, files in ("pond", (place, model)), ("shed", (model, place)):
        trials = [parts.publish(registry, sensor, dumps(file), name="file").trial for file in files]
        both = versions.newest_model(registry, sensor)
        assert trials == [file is place for file in files]
        assert (len(both.site.states), both.sounds.names) == (len(place.site.states), model.sounds.names)


def test_a_sensor_keeps_the_part_of_its_own_model_that_an_offer_lacks(model):
    place, own = replace(trained_model(), sounds=None), replace(model_knowing("knock"), lineage=(Step("train", "own"),))
    assert completed(place, model).sounds is model.sounds
    both = completed(model, own)
    assert (both.site, both.sounds.names) == (own.site, ["knock", "saw", "whistle"])
    assert Matcher(both.sounds).name(*events_of("engine")[0]) == Match("saw")
    built_on = replace(place, sounds=Sounds(model.sounds.taught[1:2]), lineage=model.lineage)
    assert completed(built_on, model) is built_on


def test_the_sound_is_found_within_its_clip():
    rng = np.random.default_rng(0)
    clip = synthesis.breeze(20, rng)
    assert len(isolated(clip)) == len(clip)
    clip[12 * RATE : 14 * RATE] += synthesis.whistle(2, rng)
    assert len(isolated(clip)) / RATE == pytest.approx(2.4, abs=0.2)


def test_mistakes_in_the_folder_are_named(tmp_path):
    folder, output = write_clips(tmp_path / "clips", saw=["engine"] * 5, gate=["knock"] * 4), tmp_path / "a.model"
    assert "at least 5 clips" in (told := soundpost("train", "--sounds", folder, "-o", output).err)
    assert "“gate” has 4 clips" in told
    soundfile.write(folder / "gate" / "silent.wav", np.zeros(RATE), RATE)
    assert "silent.wav: it is silent" in (told := soundpost("train", "--sounds", folder, "-o", output).err)
    assert "“gate” has 4 usable clips" in told
    assert "in a subfolder" in soundpost("train", "--sounds", folder / "saw", "-o", output).err
    assert not output.exists()
    assert f"train --sounds {folder}" in soundpost("train", folder, "-o", output).err


@pytest.mark.filterwarnings("error")
def test_digital_silence_among_what_gets_no_name_is_no_error(tmp_path):
    folder = write_clips(tmp_path / "clips", saw=["engine"] * 5, noise=["knock"], silence=["knock"])
    soundfile.write(folder / "silence/00.wav", np.zeros(RATE), RATE)
    soundfile.write(folder / "noise/late.wav", np.r_[np.zeros(31 * RATE), [0.1, -0.1] * RATE], RATE)
    done = soundpost("train", "--sounds", folder, "-o", tmp_path / "m")
    assert (done.status, "00.wav: it is silent" in done.err) == (0, True)

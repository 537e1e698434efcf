import pytest

import soundpost_trainer
from soundpost.errors import SoundpostError
from soundpost_trainer.evaluation.synthesis import soundscape
from tests.support.commands import soundpost
from tests.support.sites import write_wav
from tests.support.sounds import write_clips

TABLE = "filename,onset,offset,label\na.wav,10,12,dog\nb.wav,20,22,cat\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name in "a.wav", "b.wav":
        write_wav(folder / name, soundscape(40, seed=1)[0])
    (folder / "survey.csv").write_text(TABLE)
    model = tmp_path_factory.mktemp("out") / "m"
    assert soundpost("train", folder, "-o", model).status == 0
    return folder, model, model.read_bytes()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.replace("20,", "2O,"), "line 3: '2O' is not a time"),
        (TABLE.replace("b.wav", "bb.wav"), "such as bb.wav"),
        (TABLE.replace("20,22", "2000,2200"), "past the end"),
        (TABLE.replace("onset", "onest"), "no label is named 'cat' any more"),
        ("", "survey.csv gave no labels"),
        (TABLE + "".join(f"a.wav,1,2,bird {n}\n" for n in range(78)), "80 names, and a model holds at most 63"),
    ],
    ids=["time", "file", "unit", "heading", "empty", "names"],
)
def test_a_model_is_not_replaced_by_one_that_has_lost_labels(trained, table, cause):
    folder, model, before = trained
    (folder / "survey.csv").write_text(table)
    done = soundpost("train", folder, "-o", model)
    assert (done.status, model.read_bytes()) == (1, before)
    assert cause in done.err


def test_from_python_lost_labels_are_an_error_and_a_bad_recording_a_warning(trained, tmp_path):
    folder, _, _ = trained
    (folder / "survey.csv").write_text(TABLE.replace("20,", "2O,"))
    with pytest.raises(SoundpostError, match="'2O' is not a time"):
        soundpost_trainer.train(folder)
    (folder / "survey.csv").write_text(TABLE)
    with pytest.warns(UserWarning, match="gone.wav: No such file"):
        assert soundpost_trainer.train([str(folder), tmp_path / "gone.wav"]).sounds


def test_sounds_from_clips_are_not_taken_for_lost_labels(tmp_path):
    (yard := tmp_path / "yard").mkdir()
    write_wav(yard / "a.wav", soundscape(40, seed=1)[0])
    (yard / "visits.xlsx").touch()
    words = ["train", yard, "--sounds", write_clips(tmp_path / "clips", saw=["engine"] * 5), "-o", tmp_path / "m"]
    assert [soundpost(*words).status for _ in range(2)] == [0, 0]

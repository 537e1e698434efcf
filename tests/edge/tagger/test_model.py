import hashlib
import sys

import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.tagger.model import TaggerModel
from tests.support.tflite import tagger_scores, tone, write_tagger

TONES = {"Speech": 500, "Whistle, shrill": 2_000, "Bell": 3_000}


@pytest.fixture
def path(tmp_path):
    return write_tagger(tmp_path / "tagger.tflite", TONES)


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-5), (True, 0.06)])
def test_scores_match_numpy(tmp_path, int8, tolerance):
    path = write_tagger(tmp_path / "tagger.tflite", TONES, int8=int8)
    model = TaggerModel(path)
    assert model.names == tuple(TONES)
    assert model.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    for amplitude in 0, 0.02, 0.04, 0.1:
        samples = tone(2_000, 0.1, amplitude) + tone(500, 0.1, 0.03)
        np.testing.assert_allclose(model.scores(samples), [tagger_scores(samples / 32_768, TONES)], atol=tolerance)


def test_the_windows_cover_the_last_sample_and_short_audio_is_padded(path):
    model = TaggerModel(path)
    scores = model.scores(np.concatenate([tone(500, 0.53), tone(3_000, 0.1)]))
    assert scores.shape == (12, 3)
    assert scores[0, 0] > 0.9 > 0.1 > scores[-1, 0]
    assert scores[-1, 2] > 0.9
    assert model.scores(np.zeros(0, np.int16)).shape == (1, 3)


@pytest.mark.parametrize("states_rate", [True, False])
def test_the_rate_comes_from_the_model_or_its_config(tmp_path, states_rate):
    path = write_tagger(tmp_path / "tagger.tflite", TONES, rate_hz=48_000, window=4_800, states_rate=states_rate)
    model = TaggerModel(path, rate_hz=None if states_rate else 48_000)
    assert model.window == 0.1 * model.rate_hz
    assert (model.scores(tone(2_000, 0.5)).round() == [0, 1, 0]).all()


@pytest.mark.parametrize(
    "text",
    [
        "a\nb, c\né\n",
        "sep=;\nIndex;Display Name\n0;a\n;\n1;b,\xa0c\n2;é\n",
        "\ufeffa \r\nb, c\r\né\r\n\r\n",
        'index,mid,display_name\n0,/m/0,a\n1,/m/1,"b, c"\n2,/m/2,é',
    ],
)
def test_a_list_of_names_wins_over_the_models_own(path, tmp_path, text):
    (tmp_path / "names").write_bytes(text.encode())
    assert TaggerModel(path, labels=tmp_path / "names").names == ("a", "b, c", "é")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\nb\n", "gives 3 scores, but .* has 2 class names"),
        (b"", "has 0 class names"),
        (b"a\n\nb\n", "name 2 is empty"),
        ("a\nb\nc".encode("utf-16-le"), "UTF-8"),
        (b"index,display_name\n0,a\n1\n2,c", "name 2 is empty"),
    ],
)
def test_a_bad_list_of_names_is_refused(path, tmp_path, data, cause):
    (tmp_path / "names").write_bytes(data)
    with pytest.raises(SoundpostError, match=cause):
        TaggerModel(path, labels=tmp_path / "names")


def test_classes_without_names_are_numbered(tmp_path):
    path = write_tagger(tmp_path / "tagger.tflite", TONES, named=False)
    assert TaggerModel(path).names == ("class 0", "class 1", "class 2")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a .tflite model"),
        (lambda data: b"<html>" + data, "not a .tflite model"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: data.replace(b"Speech", b"Spinch"), "is damaged"),
        (lambda data: data.replace(np.float32(-4).tobytes(), np.float32("nan").tobytes()), "not numbers"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil, cause):
    path = write_tagger(tmp_path / "tagger.tflite", TONES)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(SoundpostError, match=cause):
        TaggerModel(path)


def test_a_checksum_finds_damage_that_still_loads(path):
    sha256 = TaggerModel(path).sha256
    assert TaggerModel(path, sha256=sha256.upper()).sha256 == sha256
    path.write_bytes(path.read_bytes().replace(np.float32(-4).tobytes(), np.float32(-3).tobytes()))
    with pytest.raises(SoundpostError, match="damaged or is another file"):
        TaggerModel(path, sha256=sha256)


@pytest.mark.parametrize(("shape", "window"), [([1, 40, 40], 1_600), ([1, 64], 64)])
def test_a_model_that_takes_no_audio_is_refused(tmp_path, shape, window):
    with pytest.raises(SoundpostError, match=r"input of shape \[1, "):
        TaggerModel(write_tagger(tmp_path / "tagger.tflite", TONES, shape=shape, window=window))


def test_a_missing_file_or_runtime_is_named(path, monkeypatch):
    with pytest.raises(SoundpostError, match=r"cannot read .*absent"):
        TaggerModel(path.with_name("absent"))
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(SoundpostError, match=r"install soundpost\[tagger\]"):
        TaggerModel(path)

import contextlib
import os
import re
import struct
import tracemalloc

import numpy as np
import pytest
import soundfile

from soundpost.audio.files import find_audio, open_audio, read_samples
from soundpost.audio.mixing import as_floats
from soundpost.errors import SoundpostError
from tests.support.wav import chunk, wav_bytes

SAMPLES = np.random.default_rng(0).integers(-20_000, 20_000, 32_000).astype("<i2")


def read(path):
    with open_audio(path) as audio:
        return np.concatenate(list(map(as_floats, audio.checked()))), audio


def saved(tmp_path, data, name="a.wav"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


def coded(tmp_path, suffix, seconds=10, **options):
    """Noise and then a tone, so that the first frames are the largest."""
    audio = 0.2 * np.sin(np.arange(seconds * 16_000) * 0.2)
    audio[:48_000] = np.resize(SAMPLES, 48_000) / 65_536
    soundfile.write(tmp_path / f"coded{suffix}", audio, 16_000, **options)
    return (tmp_path / f"coded{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("name", "kind", "subtype"),
    [
        *(("a.WAV", "WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *(("a.wav", kind, subtype) for kind in ("WAVEX", "RF64") for subtype in ("PCM_24", "FLOAT")),
        ("a.flac", "FLAC", "PCM_16"),
        ("misnamed.wav", "FLAC", "PCM_24"),
        ("a.ogg", "OGG", "VORBIS"),
        ("a.opus", "OGG", "OPUS"),
        ("a.mp3", "MP3", "MPEG_LAYER_III"),
        ("a.aiff", "AIFF", "FLOAT"),
    ],
)
def test_block_by_block_agrees_with_libsndfile_reading_it_whole(tmp_path, name, kind, subtype):
    path = tmp_path / name
    soundfile.write(path, np.resize(SAMPLES, (144_000, 2)) / 65_536, 48_000, subtype, format=kind)
    blocks, audio = read(path)
    np.testing.assert_allclose(blocks, soundfile.read(path, dtype="float32")[0], atol=1e-6, rtol=0)
    assert (audio.rate, audio.channels, audio.duration_s, audio.warnings) == (48_000, 2, 3, [])
    assert sum(map(len, read_samples(path))) == 48_000


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_audio_at_the_analysis_rate_is_bit_exact(tmp_path, name):
    soundfile.write(tmp_path / name, SAMPLES, 16_000)
    assert np.array_equal(np.concatenate(list(read_samples(tmp_path / name))), SAMPLES)


@pytest.mark.parametrize(
    ("claim", "warning"),
    [*((claim, "never finished") for claim in (0, 2, 10_000, 1 << 31, 0xFFFF_FFFF)), (96_000, "2.0 s of the 3.0 s")],
)
@pytest.mark.parametrize("half_a_frame", [b"", b"\1"])
def test_a_wrong_size_in_the_header_loses_nothing(tmp_path, claim, warning, half_a_frame):
    blocks, audio = read(saved(tmp_path, wav_bytes(SAMPLES.tobytes() + half_a_frame, claim=claim)))
    assert np.array_equal(blocks[:, 0] * 32768, SAMPLES)
    assert audio.duration_s == 2
    assert warning in audio.warnings[0]


def test_audio_that_spells_a_chunk_name_is_still_audio(tmp_path):
    data = b"abcd" + struct.pack("<I", 4) + SAMPLES.tobytes()
    assert len(read(saved(tmp_path, wav_bytes(data, claim=0)))[0]) == len(SAMPLES) + 4


@pytest.mark.parametrize(
    "data",
    [
        wav_bytes(SAMPLES, before=chunk(b"JUNK", b"odd"), after=chunk(b"guan", b"x" * 99) + chunk(b"iXML", b"y" * 50)),
        wav_bytes(SAMPLES) + b"TAG" + b" " * 125,
    ],
    ids=["chunks", "tag"],
)
def test_metadata_is_not_audio(tmp_path, data):
    blocks, audio = read(saved(tmp_path, data))
    assert (len(blocks), audio.warnings) == (len(SAMPLES), [])


def test_a_file_past_4_gb_has_its_true_length(tmp_path):
    path = saved(tmp_path, wav_bytes(b"", claim=320_000 * 14_000 % 2**32))
    os.truncate(path, 44 + 320_000 * 14_000)  # Sparse.
    with open_audio(path) as audio:
        assert audio.duration_s == 140_000


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.wav", b"", "the file is empty"),
        ("a.wav", wav_bytes(b""), "header but no audio"),
        ("a.wav", wav_bytes(b"\0", channels=2, claim=116), "header but no audio"),
        ("a.wav", wav_bytes(SAMPLES)[:30], "cut short inside its WAV header"),
        ("a.wav", wav_bytes(SAMPLES, channels=0), "0 channels"),
        ("a.wav", wav_bytes(SAMPLES, rate=16), "sample rate of 16 Hz"),
        ("a.wav", wav_bytes(SAMPLES, tag=0x1234), "codec"),
        ("a.wav", wav_bytes(SAMPLES) * 2, "two WAV files"),
        ("a.wav", wav_bytes(np.float32([0] * 8_000 + [np.nan]), tag=3, bits=32), "at 0.50 s, where a sample is NaN"),
        ("a.wav", wav_bytes(np.float64([1e300]), tag=3, bits=64), "absurdly large"),
        ("a.wav", b"<html>Not found</html>", "not an audio file"),
        ("a.raw", bytes(100), "no header to give its sample rate"),
        ("a.flac", b"fLaC" + bytes(100), "damaged FLAC"),
        ("a.m4a", b"\0\0\0\x20ftypM4A " + bytes(100), "damaged MP4"),
        ("a.wac", b"WAac" + bytes(100), "Convert it to WAV with Kaleidoscope"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, name, data, cause):
    path = saved(tmp_path, data, name)
    with pytest.raises(SoundpostError, match=f"^{re.escape(str(path))}: .*{cause}"):
        list(read_samples(path))


def test_no_damage_to_a_header_gives_another_kind_of_error(tmp_path):
    rng = np.random.default_rng(0)
    sound = np.frombuffer(
        wav_bytes(SAMPLES[:600], before=chunk(b"LIST", b"INFO"), after=chunk(b"guan", b"x")), np.uint8
    )
    lengths = set()
    for _ in range(400):
        data = sound.copy()
        data[rng.integers(4, 60, 2)] = rng.choice([0, 1, 3, 24, 64, 255], 2)
        with contextlib.suppress(SoundpostError):
            lengths.add(sum(map(len, read_samples(saved(tmp_path, data.tobytes())))))
    assert 600 in lengths


def test_a_variable_rate_mp3_with_no_length_tag_is_read_to_its_end(tmp_path):
    data = coded(tmp_path, ".mp3", bitrate_mode="VARIABLE", compression_level=0.2)
    path = saved(tmp_path, data[data.index(b"\xff\xf3", 100) :], "a.mp3")
    assert soundfile.info(path).duration < 9
    assert len(read(path)[0]) / 16_000 == pytest.approx(10, abs=0.2)


def test_a_flac_file_that_does_not_know_its_length_is_read_to_its_end(tmp_path):
    data = bytearray(coded(tmp_path, ".flac"))
    data[22:26] = bytes(4)
    blocks, audio = read(saved(tmp_path, data, "a.flac"))
    assert (len(blocks), audio.duration_s) == (160_000, None)


@pytest.mark.parametrize("suffix", [".mp3", ".ogg"])
def test_joined_or_cut_lossy_files_do_not_pass_as_whole(tmp_path, suffix):
    data = coded(tmp_path, suffix, 40)
    with pytest.raises(SoundpostError, match="only the first part"):
        read(saved(tmp_path, data + coded(tmp_path, suffix, 40), f"a{suffix}"))
    blocks, audio = read(saved(tmp_path, data[: len(data) * 3 // 4], f"a{suffix}"))
    assert 3 < len(blocks) / 16_000 < 39
    assert "cut short" in audio.warnings[0]


def test_a_cut_flac_file_gives_what_it_has_and_then_says_so(tmp_path):
    blocks = []
    with pytest.raises(SoundpostError, match="cut short soon after 8 s"):
        blocks.extend(read_samples(saved(tmp_path, coded(tmp_path, ".flac")[:-300], "a.flac")))
    assert sum(map(len, blocks)) == 128_000


def test_an_mp3_can_be_left_half_read(tmp_path):
    with open_audio(saved(tmp_path, coded(tmp_path, ".mp3") * 20, "a.mp3")) as audio:
        assert len(next(audio.checked()))


@pytest.mark.parametrize("name", ["a.wav", "a.aiff"])
def test_integers_stored_as_floats_are_scaled_back(tmp_path, name):
    soundfile.write(tmp_path / name, SAMPLES.astype(np.float32), 16_000, "FLOAT")
    blocks, audio = read(tmp_path / name)
    assert np.array_equal(blocks[:, 0] * 32768, SAMPLES)
    assert "turned down 90 dB" in audio.warnings[0]


def test_a_rare_float_peak_leaves_the_level_alone(tmp_path):
    floats = np.r_[SAMPLES / 32768, 4].astype("<f4")
    blocks, audio = read(saved(tmp_path, wav_bytes(floats, tag=3, bits=32)))
    assert np.array_equal(blocks[:, 0], floats)
    assert "12.0 dB" in audio.warnings[0]


def test_memory_is_bounded_at_384_khz_with_16_channels(tmp_path):
    path = saved(tmp_path, wav_bytes(SAMPLES, rate=384_000, channels=16, bits=24, claim=0))
    os.truncate(path, 44 + 4 * 384_000 * 16 * 3)  # 74 MB
    tracemalloc.start()
    try:
        assert sum(map(len, read_samples(path))) == 64_000
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_folders_are_searched_in_order_without_hidden_files(tmp_path):
    wanted = ["a.flac", "b.WAV", "day/c.mp3"]
    for name in [*wanted, "._b.WAV", ".Trashes/d.wav", "__MACOSX/e.wav", "CONFIG.TXT"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day/loop").symlink_to(tmp_path)
    assert find_audio([tmp_path, tmp_path / "CONFIG.TXT"]) == [tmp_path / name for name in [*wanted, "CONFIG.TXT"]]


def test_a_folder_without_audio_is_refused(tmp_path):
    with pytest.raises(SoundpostError, match="no audio files"):
        find_audio([tmp_path])


def test_a_folder_that_cannot_be_listed_does_not_hide_the_rest(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # Permissions do not stop root.
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (tmp_path / "locked").mkdir()
    (tmp_path / "a.wav").touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert find_audio([tmp_path]) == [tmp_path / "a.wav", tmp_path / "locked"]

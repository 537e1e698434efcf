import numpy as np
import pytest
import soxr
from scipy.signal import lfilter, resample_poly

from soundpost.audio.convert import Converter
from soundpost.audio.mixing import Gain
from soundpost.audio.resampling import _taps
from soundpost.errors import SoundpostError


def noise(frames, channels=1, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, (frames, channels)).astype(np.float32)


def convert(audio, rate, cuts=(), **options):
    converter = Converter(rate, gain=Gain(**options))
    return np.concatenate([*map(converter.update, np.split(audio, cuts)), converter.finish()]).astype(int)


def level_db(samples):
    return 20 * np.log10(np.std(samples) / 32768)


def test_every_16_bit_value_passes_unchanged():
    values = np.arange(-32768, 32768)
    assert np.array_equal(convert((values / 32768).astype(np.float32)[:, None], 16_000), values)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 22_050, 44_100, 44_101, 48_000, 250_000, 384_000])
def test_whole_seconds_come_out_the_same_however_they_are_cut(rate, channels):
    audio = noise(2 * rate, channels)
    cuts = np.sort(np.r_[0, 1, 1, np.random.default_rng(rate).integers(0, 2 * rate, 60)])
    whole = convert(audio, rate)
    assert len(whole) == 32_000
    assert np.array_equal(convert(audio, rate, cuts), whole)


@pytest.mark.parametrize("frames", [0, 1, 5, 47_999])
def test_no_more_comes_out_than_went_in(frames):
    assert len(convert(noise(frames, 2), 48_000)) == frames // 3


@pytest.mark.parametrize("rate", [8_000, 32_000, 44_100, 48_000, 192_000])
def test_agrees_with_scipy_in_level_and_timing(rate):
    t = np.arange(rate) / rate
    tones = 0.3 * np.sin(2 * np.pi * 440 * t) + 0.1 * np.sin(2 * np.pi * 2_500 * t)
    expected = resample_poly(tones, 16_000, rate, window=("kaiser", 12)) * 32768
    assert np.abs(convert(tones.astype(np.float32)[:, None], rate) - expected)[200:-200].max() < 8


def test_ultrasound_does_not_alias():
    bat = 0.5 * np.sin(2 * np.pi * 45_000 * np.arange(384_000) / 384_000)
    assert not convert(bat.astype(np.float32)[:, None], 384_000)[500:-500].any()


@pytest.mark.parametrize("offset", [0, 0.25])
def test_a_constant_stays_constant_to_both_ends(offset):
    assert set(convert(np.full((48_000, 2), offset, np.float32), 48_000)) == {offset * 32768}


def test_overs_clip_and_do_not_wrap():
    assert convert(np.array([[1.0], [7.0], [-7.0]], np.float32), 16_000).tolist() == [32767, 32767, -32768]


@pytest.mark.parametrize(
    "gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 1, -1, 0), (1, -1, -1, -1)], ids=lambda gains: str(gains)
)
def test_dead_and_reversed_channels_leave_the_sound_as_it_was(gains):
    sound = noise(48_000)
    audio = sound * np.float32(gains) + noise(48_000, len(gains), seed=1) / 1000
    assert np.abs(convert(audio, 16_000) - convert(sound, 16_000)).max() < 20


def test_a_dead_channel_with_an_offset_is_still_dead():
    sound = noise(32_000)
    mixed = convert(np.hstack([np.full_like(sound, 0.3), sound]), 16_000)
    assert level_db(mixed) == pytest.approx(level_db(sound * 32768), abs=0.01)


def test_a_loud_sound_in_one_channel_is_heard_and_leaves_the_mix_alone():
    audio = noise(30 * 16_000, 2) / 100
    audio[160_000:208_000, 1] *= 300
    assert np.abs(convert(audio, 16_000) - audio.mean(axis=1) * 32768).max() <= 1.01


def test_a_channel_can_be_picked():
    audio = noise(1_000, 2)
    assert np.abs(convert(audio, 16_000, channel=1) - audio[:, 1] * 32768).max() <= 0.51
    with pytest.raises(SoundpostError, match="is 2, but the input has 2"):
        convert(audio, 16_000, channel=2)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.float64])
def test_every_sample_format_gives_the_same(dtype):
    steps = np.random.default_rng(0).integers(-100, 100, (24_000, 2)) / 128
    stored = steps if dtype is np.float64 else (steps * -np.iinfo(dtype).min).astype(dtype)
    assert np.array_equal(convert(stored, 48_000), convert(steps.astype(np.float32), 48_000))


@pytest.mark.parametrize("rate", [32_000, 44_100, 48_000])
def test_the_kernel_is_flat_to_7_khz_and_lets_nothing_fold_back(rate):
    def gain_db(hz):
        tone = 0.9 * np.sin(2 * np.pi * hz * np.arange(rate // 4) / rate + 1)
        return level_db(convert(tone[:, None], rate)[100:-100] + 1e-3 * (np.arange(3_800) % 2)) + 3.925

    assert max(abs(gain_db(hz)) for hz in range(200, 7_001, 400)) < 0.1
    assert max(gain_db(hz) for hz in range(8_500, rate // 2, 130)) < -60


@pytest.mark.parametrize("rate", [32_000, 44_100, 48_000])
def test_the_worst_input_cannot_overflow_the_kernel(rate):
    square = np.where(np.random.default_rng(rate).random((rate, 1)) < 0.5, -32768, 32767).astype(np.int16)
    expected = soxr.resample(square[:, 0].astype(float), rate, 16_000).clip(-32768, 32767)
    assert np.abs(convert(square, rate) - expected)[100:-100].max() < 12_000  # A wrap would be off by 65,536.
    for first in 0, 1:
        assert np.abs(_taps(rate)[1][:, first::2].astype(int)).sum(axis=(1, 3)).max() < 2 * 2**15


def place(seconds):
    """Rumble, as outdoors, with a sound at 10 s."""
    audio = lfilter([0.02], [1, -0.95], noise(seconds * 16_000, seed=3), axis=0)
    audio[160_000:176_000] *= 10
    return audio


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(("pole", "settled_s"), [(0, 0), (0.8, 11)], ids=["white", "pink"])
def test_a_channel_that_only_hisses_does_not_drown_the_good_one(side, pole, settled_s):
    good, hiss = place(20), lfilter([1.5 - pole], [1, -pole], noise(20 * 16_000), axis=0)
    error = convert(np.roll(np.hstack([good, hiss]), side, axis=1), 16_000) - convert(good, 16_000)
    assert level_db(error[settled_s * 16_000 :]) < level_db(good[:160_000] * 32768) - 6


def test_a_channel_taken_for_hiss_is_heard_again_at_its_first_sound():
    hum, live = 0.001 * np.sin(np.arange(320_000) / 50)[:, None], noise(320_000) / 5
    live[160_000:176_000] *= 5
    mixed = convert(np.hstack([hum, live]), 16_000)
    assert level_db(mixed[164_000:176_000]) > level_db(live[164_000:176_000] * 32768) - 7


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_a_gain_takes_out_each_channels_running_mean(channels):
    audio = (
        noise(40 * 4_001, channels) / 10
        + np.float32([0.2, -0.1, 0])[:channels] * np.linspace(1, 2, 40 * 4_001)[:, None]
    )
    chunks = audio.reshape(40, 4_001, channels)
    means = chunks.mean(axis=1)
    offsets = lfilter([1 / 64], [1, -63 / 64], means - means[0], axis=0) + means[0]
    expected = (chunks - offsets[:, None]).reshape(audio.shape) * 10 ** (12 / 20) * 32768
    assert np.abs(Gain(gain_db=12).update(audio, 4_001) * 32768 - expected).max() < 0.05


def test_a_gain_under_0_db_brings_overs_back_into_range():
    assert convert(np.array([[1.5], [-0.5]], np.float32), 16_000, gain_db=20 * np.log10(0.5)).tolist() == [24576, -8192]

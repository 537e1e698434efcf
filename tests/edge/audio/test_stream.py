import io
import os

import numpy as np
import pytest

from soundpost.audio.mixing import as_floats
from soundpost.audio.stream import open_wav_stream
from soundpost.errors import SoundpostError
from tests.support.wav import chunk, wav_bytes

SAMPLES = np.random.default_rng(0).integers(-20_000, 20_000, 3_000).astype("<i2")


class Trickle(io.BytesIO):
    """Gives a few bytes at a time, as a slow pipe does."""

    def read(self, size=-1):
        return super().read(min(size, 7))

    read1 = read


class Endless(io.BytesIO):
    """Its content, and then zeros."""

    def read(self, size=-1):
        return super().read(size) or bytes(size)

    read1 = read


def heard(data):
    with open_wav_stream(Trickle(data)) as audio:
        return np.concatenate(list(map(as_floats, audio.checked())))[:, 0] * 32768


@pytest.mark.parametrize("claim", [None, 0, 1_001, 1 << 31, 0xFFFF_FFFF])
def test_the_claimed_length_does_not_matter(claim):
    assert np.array_equal(heard(wav_bytes(SAMPLES, claim=claim)), SAMPLES)


def test_metadata_and_later_headers_are_not_heard():
    one = wav_bytes(SAMPLES, after=chunk(b"guan", b"x" * 41))
    assert np.array_equal(heard(one + wav_bytes(SAMPLES) + one), np.tile(SAMPLES, 3))


def test_the_pad_after_an_odd_length_is_not_heard():
    assert heard(wav_bytes(b"\x81\x82\x83", bits=8) * 2).tolist() == [256, 512, 768] * 2


@pytest.mark.parametrize("claim", [1 << 31, 0xFFFF_FFFF])
def test_it_goes_on_past_the_gigabytes_that_the_header_claims(claim):
    with open_wav_stream(Endless(wav_bytes(b"", claim=claim))) as audio:
        size = 0
        while size < claim + 1_000_000:
            size += next(audio.stored).nbytes
        assert audio.duration_s is None


@pytest.mark.timeout(60)
def test_a_block_is_handed_over_while_the_pipe_is_still_open():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as writer:
        writer.write(wav_bytes(SAMPLES[:160], claim=1 << 31))
        with open_wav_stream(pipe) as audio:
            assert len(next(audio.checked())) == 160


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "ended before any audio"),
        (SAMPLES.tobytes(), "not a WAV stream"),
        (wav_bytes(SAMPLES, tag=7, bits=8), "PCM or float"),
        (wav_bytes(SAMPLES) + wav_bytes(SAMPLES, rate=8_000), "changed the rate"),
        (wav_bytes(SAMPLES, bits=32).replace(b"\4\0\x20\0", b"\4\0\x18\0", 1), "S24_3LE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_stream_is_refused(data, cause):
    with pytest.raises(SoundpostError, match=f"standard input: .*{cause}"):
        heard(data)

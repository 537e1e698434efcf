from datetime import datetime

import pytest

from soundpost.batch.clock import start_time
from soundpost.batch.reading import Source
from soundpost.batch.recorders import by_recorder
from tests.support.wav import chunk, wav_bytes


def guano(stamp):
    return {"after": chunk(b"guan", b"GUANO|Version:1.0\nTimestamp: " + stamp + b"\nMake:Any")}


def audiomoth(zone):
    comment = b"Recorded at 03:13:00 03/05/2025 (UTC" + zone + b") by AudioMoth 0123456789ABCDEF"
    return {"before": chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment))}


@pytest.mark.parametrize(
    ("name", "metadata", "expected"),
    [
        ("20250503_031300.WAV", {}, "2025-05-03T03:13:00"),
        ("S4A03895_20190522_001500.wav", {}, "2019-05-22T00:15:00"),
        ("SM3__0__20150101$235959.wav", {}, "2015-01-01T23:59:59"),
        ("pond 2025-05-03T03-13-00+0200.wav", {}, "2025-05-03T03:13:00+02:00"),
        ("5E88602C.WAV", {}, "2020-04-04T10:23:40+00:00"),
        ("0123456789012345_20250503_031300.WAV", audiomoth(b""), "2025-05-03T03:13:00+00:00"),
        ("a.wav", audiomoth(b"-3:30"), "2025-05-03T03:13:00-03:30"),
        ("a.wav", guano(b"2025-05-03 03:13:00+10:00"), "2025-05-03T03:13:00+10:00"),
        ("a.wav", {"before": chunk(b"bext", bytes(320) + b"2018-12-3112:40:06" + bytes(264))}, "2018-12-31T12:40:06"),
        ("20250503_032300.wav", audiomoth(b""), "2025-05-03T03:23:00"),
        ("20251399_031300.wav", guano(b"2025-13-99T00:00:00"), None),
        ("take 12.wav", {}, None),
    ],
)
def test_start_time(tmp_path, name, metadata, expected):
    (tmp_path / name).write_bytes(wav_bytes(bytes(101), bits=8, **metadata))
    started = start_time(tmp_path / name)
    assert (started and datetime.isoformat(started)) == expected


def test_each_recorder_gets_a_stream_in_time_order():
    streams = [
        ["north/20250503/20250503_235900.WAV", "north/20250504/20250504_000000.WAV"],
        ["south/20250503_235900.WAV"],
        ["mixed/A_20250101_000000.wav", "mixed/A_20250101_001500.wav"],
        ["mixed/B_20250101_000500.wav"],
        ["takes/take9.wav", "takes/take10.wav"],
    ]
    shuffled = [Source.of(name) for stream in streams for name in reversed(stream)]
    assert [[source.name for source in stream] for stream in by_recorder(shuffled * 2)] == streams


def test_headers_order_files_whose_names_do_not(tmp_path):
    for name, stamp in {"a.wav": b"2025-10-26T02:10:00+01:00", "b.wav": b"2025-10-26T02:50:00+02:00"}.items():
        (tmp_path / name).write_bytes(wav_bytes(bytes(2), **guano(stamp)))
    (stream,) = by_recorder(map(Source.of, sorted(tmp_path.iterdir())))
    assert [source.path.name for source in stream] == ["b.wav", "a.wav"]

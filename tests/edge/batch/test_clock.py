from datetime import datetime

import pytest

from soundpost.audio.files import open_audio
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
        ("20251026T025820+0200_REC.wav", {}, "2025-10-26T02:58:20+02:00"),
        ("-0000001_20220420T140000-0330_Rec_-27.61822+152.78111.flac", {}, "2022-04-20T14:00:00-03:30"),
        ("S20240815T091156.982648+1000_E20240815T091251.967555+1000.wav", {}, "2024-08-15T09:11:56.982648+10:00"),
        ("20180226_040000Z_+40.1213-075.0015.wav", {}, "2018-02-26T04:00:00+00:00"),
        ("20180226_040000_+10.1213-075.0015.wav", {}, "2018-02-26T04:00:00"),
        ("20180226_040000-01.wav", {}, "2018-02-26T04:00:00"),
        ("20180226_040000-041500.wav", {}, "2018-02-26T04:00:00"),
        ("20180226_040000Zoo.wav", {}, "2018-02-26T04:00:00"),
        ("Swift1_20200101_060000(-0500).wav", {}, "2020-01-01T06:00:00-05:00"),
        ("pond_20200101_060000_UTC+2.wav", {}, "2020-01-01T06:00:00+02:00"),
        ("pond_20200101_060000_UTC.wav", {}, "2020-01-01T06:00:00+00:00"),
        ("20250503_030000T.WAV", {}, "2025-05-03T03:00:00"),
        ("201908150.190522001500.wav", {}, "2019-05-22T00:15:00"),
        ("2024-05-03-birdnet-03:13:00.wav", {}, "2024-05-03T03:13:00"),
        ("Wren-87-2024-05-03-birdnet-RTSP_1-03_13_00.wav", {}, "2024-05-03T03:13:00"),
        ("Audio 2025-05-03 at 03.13.00 PM.wav", {}, "2025-05-03T15:13:00"),
        ("yard 2025-05-03 0313.wav", {}, "2025-05-03T03:13:00"),
        ("SMM01_20250503_031300.wav", guano(b"2025-05-03 03:13:00-3:00"), "2025-05-03T03:13:00-03:00"),
        ("a.wav", guano(b"2025-05-03T03:13:00.25+5:45"), "2025-05-03T03:13:00.250000+05:45"),
        ("a.wav", guano(b"2025-05-03T03:13:00Z"), "2025-05-03T03:13:00+00:00"),
        ("a.wav", {"after": chunk(b"wamd", b"\5\0\x19\0\0\x002019-05-22 00:15:00-04:00")}, "2019-05-22T00:15:00-04:00"),
    ],
)
def test_start_time(tmp_path, name, metadata, expected):
    (tmp_path / name).write_bytes(wav_bytes(bytes(101), bits=8, **metadata))
    with open_audio(tmp_path / name) as audio:
        started = start_time(tmp_path / name, audio.metadata)
    assert (started and datetime.isoformat(started)) == expected


def test_a_soundtrap_s_zone_comes_from_its_log(tmp_path):
    (tmp_path / "5678.190522001500.log.xml").write_text('<WavFileHandler SamplingStartTimeUTC="2019-05-21T12:15:01"/>')
    assert start_time(tmp_path / "5678.190522001500.wav", b"").isoformat() == "2019-05-22T00:15:00+12:00"


def test_each_recorder_gets_a_stream_in_time_order():
    streams = [
        ["north/20250503/20250503_235900.WAV", "north/20250504/20250504_000000.WAV"],
        ["south/20250503_235900.WAV"],
        ["mixed/A_20250101_000000.wav", "mixed/A_20250101_001500.wav"],
        ["mixed/B_20250101_000500.wav"],
        ["fl/20220420_-27.61+152.78/20220420T140000+1000.flac", "fl/20220421/20220421T000000+1000.flac"],
        ["sea/5678.190522001500.wav", "sea/5678.190523001500.wav"],
        ["sea/5679.190522001500.wav"],
        ["pi/2024-05-03-birdnet-RTSP_1-03:13:00.wav", "pi/2024-05-04-birdnet-RTSP_1-01:13:00.wav"],
        ["pi/2024-05-03-birdnet-RTSP_2-03:13:00.wav"],
        ["takes/take9.wav", "takes/take10.wav"],
    ]
    shuffled = [Source.of(name) for stream in streams for name in reversed(stream)]
    assert [[source.name for source in stream] for stream in by_recorder(shuffled * 2)] == streams


def test_headers_order_files_whose_names_do_not(tmp_path):
    for name, stamp in {"a.wav": b"2025-10-26T02:10:00+01:00", "b.wav": b"2025-10-26T02:50:00+02:00"}.items():
        (tmp_path / name).write_bytes(wav_bytes(bytes(2), **guano(stamp)))
    (stream,) = by_recorder(map(Source.of, sorted(tmp_path.iterdir())))
    assert [source.path.name for source in stream] == ["b.wav", "a.wav"]

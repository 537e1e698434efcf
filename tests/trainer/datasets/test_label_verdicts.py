"""Tables whose rows or times do not mean what they seem to."""

from functools import partial

import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.label_sequences import in_own_times
from soundpost_trainer.datasets.labels import read_labels
from soundpost_trainer.datasets.recording_index import RecordingIndex
from tests.support.wav import wav_bytes


@pytest.fixture
def read(tmp_path):
    def read(text, lengths_s=()):
        (path := tmp_path / "table.txt").write_text(text)
        audio = [tmp_path / f"{name}.wav" for name in "abc"[: len(lengths_s)]]
        for file, length_s in zip(audio, lengths_s, strict=True):
            file.write_bytes(wav_bytes(np.zeros(length_s * 16_000, "<i2")))
        warnings = []
        placed = partial(in_own_times, path, RecordingIndex(audio), warnings.append)
        table = read_labels(path, warnings.append, placed)
        return {name: [label.start for label in labels] for name, labels in table.items()}, " ".join(warnings)

    return read


@pytest.mark.parametrize(
    ("heading", "there", "not_there"),
    [
        ("presence", "1", "0"),
        ("Present?", "1.0", "0.0"),
        ("correct", "Yes", "no"),
        ("is_valid", "TRUE", "FALSE"),
        ("Correct (Y/N)", "", "N"),
        ("false_positive", "0", "1"),
        ("exclude", "", "x"),
        ("status", "confirmed", "rejected"),
        ("notes", "far away", "false positive"),
    ],
)
def test_a_row_that_says_its_sound_is_not_there_is_no_label(read, heading, there, not_there):
    starts, warned = read(f"start,end,label,{heading}\n1,2,dog,{there}\n3,4,dog,{not_there}\n5,6,dog,{there}\n")
    assert (starts, "1 of its rows are left out" in warned) == ({None: [1, 5]}, True)


def test_each_of_two_columns_with_one_heading_counts(read):
    assert read("start,end,label,correct,correct\n1,2,dog,yes,yes\n3,4,dog,no,yes\n")[0] == {None: [1]}


def test_a_verdict_that_is_unclear_is_named(read):
    for there, unclear in ("yes", "maybe"), ("", "maybe"), ("1", "-1"), ("", "-1.0"), ("+", "-"):
        with pytest.raises(SoundpostError, match=f"line 3: '{unclear}' under 'correct'"):
            read(f"start,end,label,correct\n1,2,dog,{there}\n3,4,dog,{unclear}\n")
    with pytest.raises(SoundpostError, match="head that column `present`"):
        read("start,end,label\n1,2,1\n3,4,0\n")
    starts, warned = read("start,end,label,juvenile\n1,2,dog,yes\n3,4,dog,no\n")
    assert (starts, "'juvenile'" in warned) == ({None: [1, 3]}, True)


@pytest.mark.parametrize(
    ("units", "start"),
    [("s,s,-", 1000), ("-,-,", 1000), ("s,s,what it is", 1000), ("(ms),(ms),", 1), ("[min],[min],text", 60_000)],
)
def test_a_row_of_units_under_the_header_gives_the_times_theirs(read, units, start):
    assert read(f"start,end,label\n{units}\n1000,2000,dog\n")[0] == {None: [start]}


@pytest.mark.parametrize(
    ("rows", "lengths_s", "starts"),
    [
        ({"a": 2, "b": 13}, (10, 20), None),  # 13 s fits b.wav both ways.
        ({"a": 2, "b": 13}, (10, 10), {"a.wav": [2], "b.wav": [3]}),
        ({"a": 2, "c": 24}, (10, 10, 10), {"a.wav": [2], "c.wav": [4]}),
        ({"b": 13}, (10, 10), {"b.wav": [3]}),
        ({"a": 2, "b": 7}, (10, 10), {"a.wav": [2], "b.wav": [7]}),
    ],
)
def test_ravens_times_with_no_file_offset_are_placed_by_the_recordings_lengths(read, rows, lengths_s, starts):
    text = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tAnnotation\n"
    text += "".join(f"{n}\t{t}\t{t + 1}\t{name}.wav\tdog\n" for n, (name, t) in enumerate(rows.items(), 1))
    if starts is None:
        with pytest.raises(SoundpostError, match="File Offset"):
            read(text, lengths_s)
    else:
        assert read(text, lengths_s)[0] == starts

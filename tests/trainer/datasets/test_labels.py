import contextlib
import random

import pytest

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.labels import read_labels

EXPECTED = [(0.5, 2.25, "dog"), (3.125, 3.125, "café door"), (61.0, 1234.5, "dog")]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tAnnotation\t\n"
FORMS = {
    "audacity": "0.500000\t2.250000\tdog\n\\\t100.0\t900.0\n3.125000\t3.125000\tcafé door\n61.0\t1234.5\tdog\n",
    "audacity in german": "0,500000\t2,250000\tdog\n\\\t100,0\t900,0\n3,125\t3,125\tcafé door\n61,0\t1234,5\tdog",
    "raven": RAVEN
    + "".join(
        f"{n}\t{view} 1\t1\t{start}\t{end}\t0.0\t8000.0\t{name}\n"
        for n, (start, end, name) in enumerate(EXPECTED)
        for view in ("Waveform", "Spectrogram")
    ),
    "csv": "onset,offset,event_label\n0.5,2.25,dog\n3.125,3.125,café door\n61,1234.5,dog\n",
    "no header": "0.5,2.25,dog\n3.125,3.125,café door\n61,1234.5,dog\n",
    "spaces": "0.5  2.25 dog\n3.125 3.125 café door\n61 1234.5 dog\n",
    "semicolons": 'sep=;\nLabel;Start;End\ndog;0,5;2,25\n"café door";3,125;3,125\n;;\ndog;61;1.234,5\n',
    "quoted commas": '"start","end","class"\n"0,5","2,25",dog\n"3,125","3,125",café door\n61,"1234,5",dog\n',
    "titled": "Yard survey\nSite,4\n\n#,Start time,End time,Name\n1,0.5,2.25,dog\n2,3.125,3.125,café door\n"
    "# checked\n3,61,1234.5,dog\n",
    "milliseconds": "start_ms,Duration (ms),label\n500,1750,dog\n3125,0,café door\n61000,1173500,dog\n",
    "clock": "start\tend\tlabel\n0:00.5\t0:02.25\tdog\n00:00:03.125\t0:03,125\tcafé door\n1:01\t0:20:34.5\tdog\n",
}
HABITS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r").replace("é", "e\u0301"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "capitals": str.upper,
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_labels(tmp_path / "a.txt")

    return read


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(read, form, habit):
    labels = read(HABITS[habit](FORMS[form]))[None]
    assert [(start, end, name.lower()) for start, end, name in labels] == EXPECTED


def test_unsorted_rows_and_joined_tables(read):
    assert read("onset,offset\n5,6\nonset,offset\n1,2\n") == {None: [(1, 2, ""), (5, 6, "")]}


@pytest.mark.parametrize("name", ['5" pipe', '"unclosed', "a, b; c", "12", "#1", "start", "4 \u2103"])
def test_audacity_names_are_taken_as_typed(read, name):
    assert read(f"1.0\t2.0\t{name}\n3.0\t4.0\t\n")[None] == [(1, 2, name), (3, 4, "")]


@pytest.mark.parametrize("text", ["", "\n\n", RAVEN])
def test_a_table_may_be_empty(read, text):
    assert read(text) == {None: []}


@pytest.mark.parametrize("header", ["filename\tonset\toffset\tevent_label\n", ""])
def test_one_table_for_many_recordings(read, header):
    table = read(header + "a.wav\t0.000\t2.081\tSpeech\nb.wav\t\t\t\na.wav\t3\t4\tCat\n")
    assert table == {"a.wav": [(0, 2.081, "Speech"), (3, 4, "Cat")], "b.wav": []}


def test_a_raven_table_over_a_file_sequence_counts_from_each_file(read):
    text = "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tSpecies\n3605.0\t3607.5\tb.wav\t5.0\tWOTH\n"
    assert read(text) == {"b.wav": [(5, 7.5, "WOTH")]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\t2\ta\n5\t4\tb\n", "line 2: it ends at 4 s, before it starts"),
        ("1\t2\ta\n-5\t-4\tb\n", "line 2: it lies before the start"),
        ("NaN\t2\ta\n3\t4\tb\n", "line 1: 'NaN' is not a time"),
        ("#DIV/0!\t2\ta\n3\t4\tb\n", "line 1: '#DIV/0!' is not a time"),
        ("1\t2\ta\n3\t1e999\tb\n", "line 2: '1e999' is not a time"),
        ("onset,offset\n1,\n", "line 2: a start or end time is missing"),
        ("onset,offset,label\n1,5,2,5,dog\n", "line 2: more cells than columns"),
        ("1,5,2,5,dog\n", "line 1: more cells than columns"),
        ("0.5\t1,234\tdog\n", "could be 1.234 or 1234"),
        ("900\t1,234\tdog\n", "could be 1.234 or 1234"),
        ('onset,offset,label\n1,2,"dog\n3,4,cat\n', "quotation mark left open"),
        ("start (samples),end (samples)\n100,200\n", "no onset and offset columns in seconds"),
        ("id,onset,label\n1,2.5,dog\n", "no onset and offset columns"),
        ("Recorded by the pond.\n", "no labels found"),
        ("1\t2\tcafé\n".encode("cp1252"), "not UTF-8"),
        ("1\t2\tdog\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(SoundpostError, match=f"a.txt.*{cause}"):
        read(text)


def test_mangled_text_gives_sound_labels_or_a_message(read):
    rng, accepted = random.Random(0), 0
    for _ in range(500):
        text = list(rng.choice(list(FORMS.values())))
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice(['"', "\t", "\n", ",", ";", ":", ".", "-", "e", "9", "", "٣"])
        with contextlib.suppress(SoundpostError):
            assert all(0 <= start <= end for labels in read("".join(text)).values() for start, end, _ in labels)
            accepted += 1
    assert accepted > 20


def test_between_semicolons_a_comma_is_decimal(read):
    assert read("onset;offset\n3,847;10\n")[None] == [(3.847, 10, "")]

import contextlib
import random

import pytest

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.labels import read_labels

EXPECTED = [(0.5, 2.25, "dog"), (3.125, 3.125, "café door"), (61.0, 1234.5, "dog")]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tAnnotation\t\n"
PRAAT_SHORT = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2000\n<exists>\n2\n'
    '"IntervalTier"\n"a ""b"" 1"\n0\n2000\n4\n'
    '0\n5e-1\n""\n0.5\n2.25\n"dog"\n2.25\n61\n"silent"\n61\n1234.5\n"dog" ! 3 barks\n'
    '"TextTier"\n"doors"\n0\n2000\n1\n3.125\n"café door"'
)
PRAAT_LONG = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 2000
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "calls"
        xmin = 0
        xmax = 2000
        intervals: size = 3
""" + "".join(
    f'        intervals [{n}]:\n            xmin = {start} \n            xmax = {end} \n            text = "{name}" \n'
    for n, (start, end, name) in enumerate(EXPECTED, 1)
)


def rows(form, header=""):
    return header + "".join(form.format(s=start, e=end, d=end - start, name=name) for start, end, name in EXPECTED)


TOOLS = {
    "praat short.TextGrid": PRAAT_SHORT,
    "praat long.TextGrid": PRAAT_LONG,
    "praat table.txt": rows("{s}\tcalls\t{name}\t{e}\n", "tmin\ttier\ttext\ttmax\n"),
    "regions.txt": rows("{s:.9f}\t3000\t{d:.9f}\t{name}\n"),
    "regions with a header.csv": rows("{s:.9f},1,{d:.9f},{name}\n", "TIME,VALUE,DURATION,LABEL\n"),
    "notes.csv": rows("{s:.9f},60,{d:.9f},0.8,{name}\n"),
    "boxes.csv": rows("{s:.9f},{e:.9f},100.5,900,{name}\n"),
    "layer.svl": '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE sonic-visualiser>\n<sv><data>'
    '<model id="1" sampleRate="8000" dataset="0"/><dataset id="0">'
    + "".join(f'<point frame="{a * 8e3:.0f}" duration="{(b - a) * 8e3:.0f}" label="{n}"/>' for a, b, n in EXPECTED)
    + "</dataset></data></sv>",
    "audacity.srt": "1\n00:00:00,500 --> 00:00:02,250\ndog\n\n2\n00:00:03,125 --> 00:00:03,125\ncafé door\n\n"
    "3\n00:01:01,000 --> 00:20:34,500\ndog\n",
    "birdnet.txt": rows("{s}\t{e}\t{name}\t0.91\n") + "6\t9\tnocall\t1.0\n",
    "birdnet.csv": rows(
        "{s},{e},Genus species,{name},0.9,/card/a.wav\n",
        "Start (s),End (s),Scientific name,Common name,Confidence,File\n",
    ),
    "birdnet for kaleidoscope.csv": rows(
        "/,card,a.wav,{s},{d},Genus species,{name},0.9\n",
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence\n",
    ),
    "kaleidoscope.csv": "INDIR,FOLDER,IN FILE*,CHANNEL,OFFSET,DURATION,DATE,TIME,AUTO ID*,MANUAL ID\n"
    "D:\\,card,a.wav,0,0.5,1.75,2025-05-03,03:13:00,cat,dog\nD:\\,card,a.wav,0,3.125,0,2025-05-03,03:13:03,café door,\n"
    "D:\\,card,a.wav,0,9,1,2025-05-03,03:13:09,cat,Noise\nD:\\,card,a.wav,0,61,1173.5,2025-05-03,03:14:01,NoID,dog\n",
    "a heading of one's own.csv": rows("{s},{e},2025-05-03,Ann,{name}\n", "start,end,day,observer,comment\n"),
    "an empty annotation.txt": rows("{s}\t{e}\t\t{name}\n", "Begin Time (s)\tEnd Time (s)\tAnnotation\tBird\n"),
    "chronological.TextGrid": '"Praat chronological TextGrid text file"\n0 2000   ! Time domain.\n2\n'
    '"IntervalTier" "a" 0 2000\n"TextTier" "b" 0 2000\n\n! a:\n1 0 0.5\n"sil"\n1 0.5 2.25\n"dog"\n'
    '2 3.125 "café door"\n1 61 1234.5\n"dog"',
    "first birdnet.txt": rows("{s}\t{e}\t{name};0.78\n"),
    "kaleidoscope's list.csv": rows("a.wav,{s},{d},{name}\n", "IN FILE,OFFSET,DURATION,MANUAL ID\nb.wav,0,60,\n")
    + "a.wav,9,1,Noise\n",
    "r.txt": '"start" "end" "label"\n' + "".join(f'"{n}" {a} {b} "{x}"\n' for n, (a, b, x) in enumerate(EXPECTED, 1)),
    "units in words.csv": rows("{s},{e},{name}\n", "Start in seconds,End time (hh:mm:ss),Label\n"),
    "subtotals.csv": "label,start,end\ndog,0.5,2.25\ndog,61,1234.5\ndog Total,61.5,1236.75\ncafé door,3.125,3.125\n"
    "Summe,64.625,1239.875\n",
    "corrected.txt": rows("{s:.6f}\t{e:.6f}\t{name}\n") + "9.000000\t9.000000\tdrift: +9 dB at 4-6 kHz\n",
    "a total.csv": rows("{name},{s},{e}\n", "label,start,end\n") + "Total,64.625,1239.875\n",
}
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
    def read(text, name="a.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_labels(tmp_path / name)

    return read


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(read, form, habit):
    labels = read(HABITS[habit](FORMS[form]))[None]
    assert [(start, end, name.lower()) for start, end, name in labels] == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", TOOLS)
def test_every_tool_gives_the_same_labels(read, name, encoding):
    assert list(read(TOOLS[name].replace("\n", "\r\n").encode(encoding), name).values()) == [EXPECTED]


@pytest.mark.parametrize("text", ["5.500000000,dog\n", "5.500000000\t30\tdog\n", "TIME,LABEL\n5.5,dog\n"])
def test_sonic_visualiser_s_instants_are_points(read, text):
    assert read(text) == {None: [(5.5, 5.5, "dog")]}


def test_times_that_a_spreadsheet_rounded_are_not_taken_for_them(read):
    assert read("1.897648166,12.11057081,dog\n") == {None: [(1.897648, 12.110571, "dog")]}


def test_unsorted_rows_and_joined_tables(read):
    assert read("\ufeffonset,offset\n5,6\n\ufeffonset,offset\n1,2\n") == {None: [(1, 2, ""), (5, 6, "")]}


@pytest.mark.parametrize("name", ["event", "New Region", "NoID", "?"])
def test_a_placeholder_is_no_name(read, name):
    assert read(f"1\t2\t{name}\n") == {None: [(1, 2, "")]}


def test_a_row_with_no_name_is_background_if_any_cell_says_so(read):
    text = "start,end,label,note\n1,2,dog,background\n3,9,,background\n"
    assert read(text) == {None: [(1, 2, "dog"), (3, 9, "background")]}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("name,start,end,what\nAnn,1,2,dog\n", "those under 'name', and not those under 'what'"),
        ("start,end,cluster\n1,2,3\n", "If the numbers under 'cluster' are names"),
    ],
)
def test_a_column_that_could_hold_the_names_is_not_passed_over_in_silence(tmp_path, text, warning):
    (tmp_path / "a.csv").write_text(text)
    read_labels(tmp_path / "a.csv", (said := []).append)
    assert warning in said[0]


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
        (b"PK\3\4\0\0", "not text"),
        ("5\t30\t2\tdog\n", "begins with three numbers"),
        ("5.0\t30\t2.0\n", "begins with three numbers"),
        ("1,20,22\n2,40,42\n", "begins with three numbers"),
        ("start,end,dog,cat\n0,5,1,0\n5,10,0,0\n", "'dog' says whether a sound is there"),
        ("start,end,Q\n0,5,POS\n5,10,NEG\n", "'Q' says whether a sound is there"),
        ("IN FILE*,OFFSET,DURATION,MANUAL ID\na.wav,0,60,\n", "holds no labels"),
        ("start,end,who,what\n1,2,Ann,dog\n", "under 'who' or 'what'"),
        ("start\tend\n1\t2\tdog\n", "line 2: 'dog' stands under no heading"),
        (PRAAT_SHORT[:-12], "cut short at point 1 of the tier 'doors'"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(SoundpostError, match=f"a.txt.*{cause}"):
        read(text)


def test_mangled_text_gives_sound_labels_or_a_message(read):
    rng, accepted = random.Random(0), 0
    for _ in range(500):
        text = list(rng.choice(list((FORMS | TOOLS).values())))
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice(['"', "\t", "\n", ",", ";", ":", ".", "-", "e", "9", "", "٣"])
        with contextlib.suppress(SoundpostError):
            assert all(0 <= start <= end for labels in read("".join(text)).values() for start, end, _ in labels)
            accepted += 1
    assert accepted > 20


def test_between_semicolons_a_comma_is_decimal(read):
    assert read("onset;offset\n3,847;10\n")[None] == [(3.847, 10, "")]

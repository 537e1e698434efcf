import csv
import io
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from soundpost.batch.detections import Tag, describe
from soundpost.batch.overview import Overview
from soundpost.batch.reading import Closed, Opened, Source
from soundpost.batch.reports import csv_table, raven_table
from soundpost.batch.rows import ThreadedExtractor
from soundpost.batch.timeline import FileResult, Part, Timeline
from soundpost.features import layout
from soundpost.features.extractor import extract_features
from soundpost.results import EventEnd, EventStart, InForce, Second
from soundpost_trainer.datasets.labels import read_labels
from tests.support.commands import soundpost
from tests.support.recordings import load_recordings
from tests.support.sites import write_wav

ROW = np.zeros(layout.WIDTH, np.int16)
DAWN = datetime(2025, 5, 3, 5)


def ended(start, end, within=None):
    return EventEnd(start, end, 9.0, None, 1.0, 1.0, -20.0, ROW[None], np.full(32, -9.0), within)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """Two files, of 30.5 s and 30 s, with a 2 kHz and a 500 Hz beep from 20 to 22 s."""
    folder, rng = tmp_path_factory.mktemp("card"), np.random.default_rng(0)
    for name, length, hz in ("20250503_050000.wav", 488_000, 2_000), ("20250503_170000.wav", 480_000, 500):
        audio = rng.normal(0, 60, length)
        audio[320_000:352_000] += 2_000 * np.sin(2 * np.pi * hz / 16_000 * np.arange(32_000))
        write_wav(folder / name, audio.astype(np.int16))
    return folder


def test_csv_has_clock_times_and_frequency_bounds(card):
    first, second = csv.DictReader(io.StringIO(soundpost("detect", card, "--format", "csv").out))
    assert [second[key] for key in ("start", "end", "time")] == ["20.0", "22.0", "2025-05-03T17:00:20"]
    for row, hz in (first, 2_000), (second, 500):
        assert 0.5 * hz < int(row["low_hz"]) < hz < int(row["high_hz"]) < 1.5 * hz


def test_raven_s_times_run_on_through_the_files(card):
    rows = list(csv.DictReader(io.StringIO(soundpost("detect", card, "--format", "raven").out), delimiter="\t"))
    keys = "Selection", "Begin Time (s)", "End Time (s)", "File Offset (s)"
    assert [[float(row[key]) for key in keys] for row in rows] == [[1, 20, 22, 20], [2, 50.5, 52.5, 20]]


@pytest.mark.parametrize("form", ["csv", "raven"])
def test_train_reads_each_table_back(card, tmp_path, form):
    (tmp_path / "found.txt").write_text(soundpost("detect", card, "--continuous", "--format", form).out)
    recordings = load_recordings([card], tables=[tmp_path / "found.txt"])
    assert [recording.labels for recording in recordings] == [[(20, 22, "")]] * 2


@pytest.mark.parametrize(("report", "delimiter"), [(csv_table, ","), (raven_table, "\t")])
def test_names_stay_text_in_a_spreadsheet_and_a_tag_stands_in_for_a_label(tmp_path, report, delimiter):
    source = Source("=1+1.wav", Path("/=1+1.wav"))
    event = describe(FileResult(Part(source, 0), ended(1, 2)), (Tag("Animal", 1), Tag("Chicken, rooster", 0.9)))
    events = [event, replace(event, start=3, end=4, label='@SUM(1), "x"')]
    lines = list(report([*events, Closed(source)]))
    assert not any(cell.startswith(("=", "@")) for row in csv.reader(lines, delimiter=delimiter) for cell in row)
    (tmp_path / "a").write_text("\n".join(lines))
    ((file, labels),) = read_labels(tmp_path / "a").items()
    assert (file.lstrip("/"), [label.name for label in labels]) == ("=1+1.wav", ["Chicken, rooster", events[1].label])


def test_an_event_names_the_longer_one_that_began_in_an_earlier_file():
    class Scripted:
        t = 0

        def update_features(self, _):
            self.t += 1
            inner = [EventStart(150.0, 9, None, 1, within=5.0), ended(150.0, 152.0, 5.0)]
            seconds = [Second(300 * self.t, True, 1, 0, ROW)]
            return {1: [EventStart(5.0, 9, None, 1)], 2: [*inner, *seconds], 3: seconds}[self.t]

        def finish(self):
            return [ended(5.0, 290.0)]

    pieces = []
    for source in map(Source.of, "abc"):
        pieces += [Opened(source, None, None), np.zeros((100, 1)), Closed(source)]
    found = [describe(item) for item in Timeline(Scripted()).follow(pieces) if isinstance(item, FileResult)]
    events = [(one.id, one.within, one.end) for one in found if one and one.TYPE == "event"]
    assert events == [("b@50", "a@5", 52), ("a@5", None, 290)]


def test_an_overview_goes_by_the_clock_and_fills_a_schedule_s_pauses_but_not_an_outage():
    overview = Overview()
    quarters = [quarter for quarter in range(96) if not 40 <= quarter < 60]
    for n, quarter in enumerate(quarters):
        part = Part(Source.of("a"), 10 * n, DAWN + timedelta(minutes=15 * quarter))
        state = InForce("night" if quarter > 70 else "day", None, "normal")
        for t in range(10 * n, 10 * n + 10):
            overview.update(part, Second(t, False, 0, 0, np.full(layout.WIDTH, -128 * quarter, np.int16), state))
        if quarter == 1:
            overview.update(part, ended(10 * n + 2, 10 * n + 9))
    levels_db, states, events = overview.columns()
    at = (np.array([20.5, 50.5, 80.5]) * 900 / overview.column_s).astype(int)
    assert levels_db[at, 0] == pytest.approx([-20, np.nan, -80], nan_ok=True)
    assert (states[at].tolist(), events.sum(), events.argmax()) == ([1, 0, 2], 1, 902 // overview.column_s)


def test_one_picture_shows_a_whole_card(card, tmp_path):
    assert "Give a folder" in soundpost("detect", card, "--plot", tmp_path / "day.png").err
    assert soundpost("detect", card, "--continuous", "--plot", tmp_path / "day.png").status == 0
    pixels = imread(tmp_path / "day.png")[..., :3]
    unheard = (np.abs(pixels - 0xDD / 255).max(axis=-1) < 0.005).mean()
    assert unheard > 0.4  # The twelve hours between the two files.


def test_threads_give_the_same_rows():
    rng = np.random.default_rng(0)
    samples = rng.integers(-900, 1_100, 190 * 16_000 + 77).astype(np.int16)
    extractor = ThreadedExtractor(2)
    rows = [extractor.features(block) for block in np.split(samples, np.sort(rng.integers(0, len(samples), 30)))]
    assert np.array_equal(np.vstack([*rows, extractor.finish()]), extract_features(samples))

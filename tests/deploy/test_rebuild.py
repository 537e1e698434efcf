import csv
import hashlib

import numpy as np
import pytest

from soundpost.detection.inputs import INPUTS, NEEDS_SITE
from soundpost.detection.network import shipped_weights
from soundpost.features.blocks import rows_of
from soundpost_trainer.datasets.recordings import FOREGROUND
from tests.support.sites import heard, recording
from tools import rebuild
from tools.network.describe import describe
from tools.network.places import SECONDS, Mark, Visit


def test_a_corpus_is_checked_against_the_manifest(tmp_path):
    (tmp_path / "esc10/dog").mkdir(parents=True)
    for name in "same", "changed", "extra":
        (tmp_path / f"esc10/dog/{name}.ogg").write_text(name)
    sha256 = hashlib.sha256(b"same").hexdigest()
    rows = (f"esc10/dog/{name}.ogg,{sha256},somewhere" for name in ("same", "changed", "lost"))
    (tmp_path / "list.csv").write_text("\n".join(["file,sha256,source", *rows]))
    assert rebuild.problems(tmp_path, tmp_path / "list.csv") == [
        "esc10/dog/extra.ogg is not in the manifest",
        "esc10/dog/changed.ogg has another checksum",
        "esc10/dog/lost.ogg is missing. Its source: somewhere",
    ]


def test_every_recording_has_its_credit():
    with rebuild.MANIFEST.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows
    assert all(all(row.values()) for row in rows)


@pytest.mark.parametrize("weights", [None, shipped_weights()], ids=["first round", "second round"])
def test_a_place_is_described_with_the_inputs_of_the_detector_that_ships(weights):
    features, labels = heard(SECONDS, seed=1)
    is_event = recording(features, labels).kinds == FOREGROUND
    visit = Visit(rows_of(features), np.where(is_event, Mark.SHORT, Mark.BACKGROUND).astype(np.int8))
    example, _ = describe([visit, visit], weights, np.random.default_rng(0))
    assert example.inputs.shape == (SECONDS, INPUTS)
    assert example.inputs[:, NEEDS_SITE].any()
    assert np.array_equal(example.foreground, is_event)

import csv
import io
import random

import pytest

from soundpost.errors import SoundpostError
from soundpost.tables import as_text, as_typed, decode, find_table

NAMES = ["mésange", "Größe", "ÉÉÉ", "5 °C", "“x” – y", "œuf €", "µ", "犬", "żółw", "🐕", "a, b; c", '5" pipe', "x"]


def rows(text):
    return [row.cells for row in find_table(text, "t", lambda cells, _: "name" in cells).rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_what_the_csv_module_writes_is_read_back(encoding):
    rng = random.Random(0)
    names = NAMES[:7] + NAMES[-3:] if encoding == "cp1252" else NAMES
    for _ in range(100):
        table = [["name", "n"], *([rng.choice(names), str(n)] for n in range(rng.choice([1, 2, 40])))]
        text = io.StringIO()
        dialect = {"delimiter": rng.choice("\t;,|"), "lineterminator": rng.choice(["\n", "\r\n", "\r"])}
        csv.writer(text, **dialect).writerows([['A "title'], [], *table])
        assert rows(decode(text.getvalue().encode(encoding), "t")) == table


@pytest.mark.parametrize(
    "total", ["Total,3", "Total,3 s", "3,TOTAL:", "Grand total,", "Total (2),", "Sum,3\nAverage,1.5"]
)
def test_a_total_is_no_row(total):
    assert rows(f"name,n\ntotal,1\ntotally,2\n{total}\n")[1:] == [["total", "1"], ["totally", "2"]]


def test_a_cell_may_hold_a_line_break_but_not_other_rows():
    assert rows('name,note\na,"by the\ngate"\n')[1] == ["a", "by the\ngate"]
    for text in 'name,note\na,"by\nb,\n', 'name,note\na,"by\nb,gate"\n':
        with pytest.raises(SoundpostError, match="t, line 2: a quotation mark left open"):
            rows(text)


@pytest.mark.parametrize(
    ("cell", "safe"), [("=1+1", "'=1+1"), (" @a", "' @a"), ("a;-1", "a;'-1"), ("a-b", "a-b"), ("'tis", "'tis")]
)
def test_text_stays_text_in_a_spreadsheet(cell, safe):
    assert (as_text(cell), as_typed(safe)) == (safe, cell)

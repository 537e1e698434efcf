import sys
from types import SimpleNamespace

import pytest

from soundpost.config import load_config
from soundpost.errors import SoundpostError
from soundpost_trainer.provisioning import batch
from soundpost_trainer.provisioning.identity import SensorOptions
from tests.support import cards
from tests.support.commands import soundpost

DEFAULTS = SensorOptions(name="", microphone="usb", preset="outdoors")


def read(tmp_path, text):
    (path := tmp_path / "sensors.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return batch.read(path, DEFAULTS, print)


@pytest.mark.parametrize(
    "text",
    [
        "name,preset,sensitivity\n007,equipment,0.7\npond,,\n",
        "\ufeffName;Preset;Sensitivity;\r\n007;equipment;0,7;\r\n;;;\r\npond;;;\r\n",
        "Our sensors, 2027\n\nsensor name\tnotes\tpreset\tsensitivity\n007\ta, b; c\tequipment\t.7\npond\n",
        'sep=,\n"name", "preset" , "sensitivity"\r"007", equipment , 0.70\r# not yet\rpond ,,',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert [(one.name, one.preset, one.settings) for one in read(tmp_path, text)] == [
        ("007", "equipment", {"sensitivity": 0.7}),
        ("pond", "outdoors", {}),
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("pond,usb\n", "needs a heading row"),
        ("name\n", "lists no sensors"),
        ("name,prest\npond,equipment\n", "did you mean `preset`"),
        ("name,gain_db\npond,3\n", "did you mean `microphone.gain_db`"),
        ("name,preset,preset\npond,a,b\n", "two columns"),
        ("name\npond\nPond\n", "line 3: line 2 has the same name"),
        ("name,boot\na,card\nb,./card\n", "same boot folder"),
        ("name,preset\n,indoors\n", "line 2: it has no name"),
        ("name,sensitivity\npond,0,7\n", "more cells than the heading"),
        ("name;enrol_s\npond;86.400\n", "line 2: `enrol_s`"),
        ("name;enrol_s\npond;36.000\n", "could be 36 or 36000"),
        ("name,microphone\npond,inmp44\n", "there is no microphone"),
        ('name,notes\npond,"by the gate\nbarn,\n', "quotation mark left open"),
        ("name\npond\n".encode("utf-16-le"), "CSV UTF-8"),
        ("name\n" + "x" * 2**20, "over 1 MB"),
    ],
    ids=lambda value: str(value[:24]),
)
def test_a_list_that_is_wrong_is_refused_with_its_cause(tmp_path, text, reason):
    with pytest.raises(SoundpostError, match=reason):
        read(tmp_path, text)


def test_each_card_gets_its_own_sensor_and_none_is_written_if_one_row_is_wrong(tmp_path, data_dir):
    boots = [cards.flash(tmp_path / "a"), cards.flash(tmp_path / "b", "bookworm")]
    (listed := tmp_path / "sensors.csv").write_text("name,boot,preset\npond,a,\npump,b,equipment\ngate,c,\n")
    assert "gate: " in soundpost("provision", "--batch", listed, "--data-dir", data_dir).err
    assert not (boots[0] / "soundpost").exists()
    cards.flash(tmp_path / "c")
    cards.provision("--batch", listed, "--data-dir", data_dir)
    pond, pump = (load_config(boot / "soundpost/config/sensor.yaml") for boot in boots)
    assert (pond.name, pond.review, pump.name, pump.review) == ("pond", "automatic", "pump", "manual")
    assert pond.broker.resolve().password != pump.broker.resolve().password


def test_with_one_reader_a_card_that_was_not_swapped_is_kept(tmp_path, boot, data_dir, monkeypatch):
    def person():
        yield "\n"
        yield "\n"  # Forgets to swap.
        boot.rename(tmp_path / "first")
        yield "\n"  # Too early.
        cards.flash(boot)
        yield from ("\n", "s\n", "")

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=person().__next__))
    (listed := tmp_path / "sensors.csv").write_text("name\npond\npump\ngate\nbarn\n")
    outcome = soundpost("provision", boot, "--batch", listed, "--data-dir", data_dir)
    assert all(text in outcome.err for text in ("the card of pond", "is not a folder", "stopped before barn"))
    names = [load_config(one / "soundpost/config/sensor.yaml").name for one in (tmp_path / "first", boot)]
    assert names == ["pond", "pump"]


def test_a_row_gives_its_password_in_a_cell_or_in_a_file_beside_the_list(tmp_path):
    (tmp_path / "pond.password").write_text("first\n")
    orders = read(tmp_path, "name,password,password_file\npond,,pond.password\npump,second,\n")
    assert [one.password for one in orders] == ["first", "second"]

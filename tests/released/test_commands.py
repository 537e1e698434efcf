"""Every command and option of release 0.1.0 is still there."""

import re
from pathlib import Path

import pytest

from tests.support.commands import soundpost

OPTIONS = dict(line.split(": ") for line in Path(__file__).with_name("options.txt").read_text().splitlines())


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_keeps_its_options(command):
    helped = soundpost(*command.split(), "--help")
    assert helped.status == 0, helped.err
    listed = re.findall(r"(?m)^  (-\S+(?: -\S+| / -\S+)?)", helped.out)
    assert set(OPTIONS[command].split()) <= set(re.findall(r"[\w-]+", " ".join(listed)))

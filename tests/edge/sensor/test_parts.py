import numpy as np

from soundpost.config import ClipsConfig
from soundpost.sensor.clips.folder import Clips
from soundpost.sensor.remote.level import Leq

RATE = 16_000


def test_leq_is_the_level_of_the_mean_power_and_holds_for_an_interval():
    level = Leq(10)
    for dbfs in [-30] + [-130] * 9 + [-60] * 9:
        level.update(dbfs)
    assert (level.dbfs, level.intervals) == (-40, 1)
    level.update(-60)
    assert (level.dbfs, level.intervals) == (-60, 2)


def test_the_quota_holds_over_a_restart_and_foreign_files_survive(tmp_path):
    foreign = ["holiday.wav", "pond.000000001.wav", f"shed.000000001.{'a' * 16}-1.wav"]
    for name in foreign:
        (tmp_path / name).write_bytes(bytes(200_000))
    drops, names = [], []
    for n in range(6):
        clips = Clips(ClipsConfig(quota_mb=0.1), tmp_path, "pond", lambda: drops.append(1))
        names.append(clips.keep(f"{'a' * 16}-{9 - n}", np.zeros(RATE, np.int16)))
    assert clips.keep(f"{'a' * 16}-1", np.zeros(10 * RATE, np.int16)) is None
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(foreign + names[-3:])
    assert len(drops) == 4

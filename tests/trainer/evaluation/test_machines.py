import numpy as np
import pytest

from soundpost.batch.progress import Progress
from soundpost.batch.reading import Source
from soundpost_trainer.datasets.machines import find_machines
from tests.support.commands import soundpost
from tests.support.sites import write_wav


@pytest.mark.parametrize(
    ("normal", "faulty", "name", "expected"),
    [
        ("fan/train/normal_id_02_0001", "fan/test/anomaly_id_02_0001", "fan/id_02", (True, None)),
        ("6_dB/fan/id_00/normal/0001", "6_dB/fan/id_00/abnormal/0001", "fan/id_00", (False, None)),
        (
            "valve/target_test/section_01_target_test_normal_0001_pat_train",
            "valve/source_test/section_01_source_test_anomaly_0001_normal_speed",
            "valve/section_01",
            (False, "target"),
        ),
        ("pump/normal/a", "pump/faulty/a", "pump", (False, None)),
    ],
)
def test_the_layouts_of_each_year(normal, faulty, name, expected):
    sources = [Source.of(f"/test/{path}.wav") for path in (normal, faulty)]
    (machine,) = find_machines(sources, Progress())
    assert (machine.name, [clip.faulty for clip in machine.clips], machine.clips[0][2:]) == (name, [0, 1], expected)
    assert not find_machines(sources[:1], Progress())


def test_each_machine_is_learned_from_its_own_clips_and_scored(tmp_path):
    rng, t = np.random.default_rng(0), np.arange(160_000) / 16_000

    def clip(name, hum_hz, squeal=0):
        audio = rng.normal(0, 200, len(t)) + 600 * np.sin(2 * np.pi * hum_hz * t) + squeal * np.sin(2e4 * t)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_wav(tmp_path / name, audio.astype(np.int16))

    # Half of the second machine's "anomalies" are in fact calmer than its "normal" clips, which squeal a little.
    for unit, hum_hz, normal, faulty in ("00", 200, 0, [400] * 4), ("02", 900, 100, [0, 0, 900, 900]):
        for n in range(8):
            clip(f"fan/train/normal_id_{unit}_{n}.wav", hum_hz)
        for n, squeal in enumerate(faulty):
            clip(f"fan/test/normal_id_{unit}_{n}.wav", hum_hz, normal)
            clip(f"fan/test/anomaly_id_{unit}_{n}.wav", hum_hz, squeal)
    done = soundpost("evaluate", tmp_path, "--json")
    assert (done.status, done.err) == (0, "")
    first, second = done.lines("machine")
    assert [first[key] for key in ("machine", "trained_on", "normal", "faulty")] == ["fan/id_00", 8, 4, 4]
    # Half of the faults are found before any false alarm: (0.05 - 0.005) / (0.1 - 0.005) of the way from chance.
    assert [first["auc"], first["pauc"], second["auc"], second["pauc"]] == pytest.approx(
        [1, 1, 0.5, 0.5 + 0.045 / 0.19]
    )
    assert soundpost("evaluate", tmp_path).out.splitlines()[3].split()[:2] == ["mean", "75.0%"]

import numpy as np
import pytest
import safetensors.numpy
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model import file
from soundpost.model.model import LINEAGE_STEPS, Model, Step
from soundpost.storage.packing import pack
from tests.support.sites import trained_model


def test_a_model_comes_back_whole_and_gives_the_same_bytes(tmp_path):
    model = replace(trained_model(), unreviewed=("abc",))
    file.save(model, tmp_path / "m")
    loaded = file.load(tmp_path / "m")
    assert loaded.unreviewed == ("abc",)
    np.testing.assert_array_equal(loaded.site.classes.background.means, model.site.classes.background.means)
    assert file.dumps(loaded) == (tmp_path / "m").read_bytes()
    assert (1120, 256) in [tensor.shape for tensor in safetensors.numpy.load_file(tmp_path / "m").values()]


def test_training_twice_gives_the_same_file():
    assert file.dumps(trained_model.__wrapped__()) == file.dumps(trained_model())


def test_no_cut_or_changed_byte_goes_unnoticed():
    data, rng = file.dumps(trained_model()), np.random.default_rng(0)
    header = int.from_bytes(data[:8], "little")
    for at in [*rng.integers(0, header - 8, 150), *rng.integers(header + 8, len(data), 30)]:
        changed = bytearray(data)
        changed[at] ^= 1 << rng.integers(7)
        for damaged in bytes(changed), data[:at]:
            with pytest.raises(SoundpostError, match=r"^site\.model "):
                file.loads(damaged, "site.model")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"RIFF" + bytes(100), "is not a Soundpost model"),
        (safetensors.numpy.save({"w": np.zeros(3)}), "is not a Soundpost model"),
        (pack({}, kind="detector state", version=1), "is a Soundpost detector state, not a model"),
        (pack({}, kind="model", version=file.FORMAT_VERSION + 1), "upgrade Soundpost"),
        (pack({"features": {"rate_hz": 48_000}}, kind="model", version=1), "made for other features"),
        (bytes(file.MAX_BYTES + 1), "larger than a model may be"),
    ],
    ids=["empty", "audio", "foreign", "state", "newer", "features", "huge"],
)
def test_a_wrong_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(SoundpostError, match=cause):
        file.loads(data)


@pytest.mark.parametrize(
    ("part", "cause"),
    [("_probe", "known input gives another row"), ("_answer", "known answer"), ("gabor_dictionary", "dictionary")],
)
def test_a_model_from_a_trainer_that_computes_otherwise_is_refused(monkeypatch, part, cause):
    right = getattr(file, part)
    wrong = (lambda: (right()[0], right()[1] + 1)) if part == "_probe" else lambda *given: right(*given) // 2
    with monkeypatch.context() as patch:
        patch.setattr(file, part, wrong)
        data = file.dumps(trained_model())
    with pytest.raises(SoundpostError, match=cause):
        file.loads(data)


def test_numbers_that_are_not_finite_are_refused():
    site = trained_model().site
    with pytest.raises(SoundpostError, match="not finite"):
        file.loads(
            file.dumps(Model(site=replace(site, states=(replace(site.states[0], profile=site.profiles[0] * np.nan),))))
        )


def test_the_lineage_keeps_its_origin_and_stays_bounded():
    model = Model(lineage=(Step("train"),))
    for n in range(2 * LINEAGE_STEPS):
        model = replace(model, lineage=model.lineage_with(Step("merge", str(n))))
    assert len(model.lineage) == LINEAGE_STEPS
    assert (model.lineage[0].action, model.lineage[-1].note) == ("train", str(2 * LINEAGE_STEPS - 1))

import pytest

from soundpost.storage.files import write_atomically


@pytest.mark.parametrize("name", ["missing/model", "file/model", "folder"])
def test_an_error_names_the_file_that_was_asked_for_and_leaves_nothing(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match=f"{name}'") as caught:
        write_atomically(tmp_path / name, b"data")
    assert caught.value.filename == str(tmp_path / name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]

import pytest

from soundpost.batch.progress import Progress
from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.scene_lists import find_scenes, read_list

TUT = "audio/b020_90_100.wav\tbeach\tb020\naudio/a044_0_10.wav\tcafe/restaurant\ta044\n"
TAU = "filename\tscene_label\tidentifier\tsource_label\naudio/park-milan-7-301-a.wav\tpark\tmilan-7\ta\n"


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def found(path):
    entries = find_scenes(path, Progress())
    assert all(entry.source.path.exists() for entry in entries)
    return [(entry.source.path.name, entry.scene, entry.place) for entry in entries]


@pytest.mark.parametrize("given", ["", "TUT", "TUT/meta.txt"])
def test_tut_as_downloaded(tmp_path, given):
    make(tmp_path / "TUT", {"meta.txt": TUT, "audio/b020_90_100.wav": "", "audio/a044_0_10.wav": "", "error.txt": ""})
    expected = [("b020_90_100.wav", "beach", "b020"), ("a044_0_10.wav", "cafe/restaurant", "a044")]
    assert found(tmp_path / given) == expected


def test_tau_with_each_archive_unpacked_to_its_own_folder(tmp_path):
    make(tmp_path, {"TAU.meta/TAU/meta.csv": TAU, "TAU.audio.3/TAU/audio/park-milan-7-301-a.wav": ""})
    assert found(tmp_path) == [("park-milan-7-301-a.wav", "park", "milan-7")]


def test_a_fold_names_its_files_from_the_folder_above(tmp_path):
    make(
        tmp_path, {"evaluation_setup/fold1_train.csv": "filename\tscene_label\naudio/a.wav\tpark\n", "audio/a.wav": ""}
    )
    assert found(tmp_path / "evaluation_setup/fold1_train.csv") == [("a.wav", "park", "")]


def test_a_partial_download_is_used_with_a_warning_and_none_is_an_error(tmp_path, capsys):
    make(tmp_path, {"meta.txt": TUT})
    with pytest.raises(SoundpostError, match="none of its recordings is there"):
        found(tmp_path)
    make(tmp_path, {"audio/b020_90_100.wav": ""})
    assert found(tmp_path) == [("b020_90_100.wav", "beach", "b020")]
    assert "1 of its 2 files are missing" in capsys.readouterr().err


def test_one_folder_a_scene(tmp_path, capsys):
    make(tmp_path, dict.fromkeys(["cafe\u0301/day/a.wav", "park/b.FLAC", "park/._b.FLAC", "park/x.txt", "c.wav"], ""))
    assert found(tmp_path) == [("a.wav", "caf\u00e9", ""), ("b.FLAC", "park", "")]
    assert "c.wav: in no subfolder" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "file\tscene\nin/a 1.wav\tcity park\nb.wav\tbus",
        "\ufefffile\tscene\r\nin\\a 1.wav\tcity park\r\n\t\r\nb.wav\tbus\r\n",
        "My stream, May\n\nScene;File;Note\ncity\u00a0park;in/a 1.wav;\n# later\nbus;b.wav;loud\n",
        '"file", "scene"\r"in/a 1.wav", "city park"\rfile,scene\rb.wav , bus \r',
        "in/a 1.wav\tcity park\nb.wav\tbus\n",
        'file scene\n"in/a 1.wav" "city park"\nb.wav   bus\n',
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    make(tmp_path, {"list": text, "in/a 1.wav": "", "b.wav": ""})
    entries = [(entry.source.path, entry.scene) for entry in read_list(tmp_path / "list")]
    assert entries == [(tmp_path / "in/a 1.wav", "city park"), (tmp_path / "b.wav", "bus")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no scenes found"),
        ("filename\naudio/a.wav\n", "no scenes found"),
        ("file\tscene\n", "lists no recordings"),
        ("file\tscene\na.wav\tbus\nb.wav\n", "line 3: 'b.wav' has no scene"),
        ("file\tscene\n\tbus\n", "line 2: it names no file"),
        ("file,scene\na.wav,cafe, small\n", "line 2: more cells than columns"),
        ('file,scene\na.wav,"bus\nb.wav,park\n', "line 2: a quotation mark left open"),
        ('file,scene\na.wav,"bus\nb.wav,park"\n', "left open"),
        ("audio/a.wav\t1.25\t3.5\tgsm\n", "an event's time"),
        ("file\tscene\n".encode("utf-16-le"), "UTF-8"),
        ("file\tscene\na.wav\tbus\na.wav\tpark\n", "both 'bus' and 'park'"),
        (f"file\tscene\n{'a' * 5000}.wav\tbus\n", "none of its recordings"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, message):
    make(tmp_path, {"list": text, "a.wav": ""})
    with pytest.raises(SoundpostError, match=message):
        find_scenes(tmp_path / "list", Progress())

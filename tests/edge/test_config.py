from pathlib import Path

import pytest

from soundpost.config import Config, exposed_secrets, load_config, parse_config
from soundpost.errors import SoundpostError

TEXT = """\
id: pond
sensitivity: 0.7
trust: [keys/trainer.pub]
broker:
  url: mqtt://127.0.0.1:1884
microphone:
  channel: 1
"""


def test_paths_count_from_the_configs_folder(tmp_path):
    (tmp_path / "sensor.yaml").write_text(TEXT)
    config = load_config(tmp_path / "sensor.yaml")
    assert (config.name, config.sensitivity, config.microphone.channel) == ("pond", 0.7, 1)
    assert config.trust == (tmp_path / "keys/trainer.pub",)
    assert str(config.broker.resolve()) == "mqtt://127.0.0.1:1884"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        b"---\n# a note\n\n" + TEXT.encode() + b"clips:\nmodel:\n...\n",
        TEXT.replace("0.7", '".7"').replace("channel: 1", "channel: +01").encode(),
        TEXT.replace("[keys/trainer.pub]", "keys/trainer.pub").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(saved):
    assert parse_config(saved) == parse_config(TEXT)


@pytest.mark.parametrize("empty", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_gives_the_defaults(empty):
    assert parse_config(empty) == Config()


def test_text_stays_text():
    config = parse_config("id: 007\nbroker:\n  username: no\n  password: 1e3\nrules:\n  no_clip: [on, 12:30]")
    assert (config.id, config.broker.username, config.broker.password) == ("007", "no", "1e3")
    assert config.rules.no_clip == ("on", "12:30")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensitivty: 1", "line 1: `sensitivty`: unknown key; did you mean `sensitivity`"),
        ("broker:\n  colour: red", "line 2: `broker.colour`: unknown key"),
        ("id: a\nid: b", "line 2: `id`: given twice"),
        ("clips:\n  max_s: 2\n  max_s: 3", "line 3: `clips.max_s`: given twice"),
        ("sensitivity: o.5", "`sensitivity`: expected a number"),
        ("sensitivity: 2", "`sensitivity`: expected a number <= 1"),
        ("sensitivity: nan", "`sensitivity`: expected a number"),
        ("microphone: {channel: left}", "`microphone.channel`: expected a whole number"),
        ("clips: {enabled: maybe}", "`clips.enabled`: expected true or false"),
        ("review: sometimes", "`review`: expected automatic or manual"),
        ("id: a/#", "`id`: 'a/#' cannot name a sensor"),
        ("id: [a, b]", "`id`: expected one plain value"),
        ("broker: mqtt://host", "the URL goes in `url:`"),
        ("broker: {url: http://host}", "`broker.url`: a broker's URL is"),
        ("broker: {prefix: a/+}", "`broker.prefix`"),
        ("broker:\n\turl: x", "line 2: not valid YAML: it has a tab"),
        ("id:\xa0a\nreview: manual", "no-break space"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 70_000, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_key(text, message):
    with pytest.raises(SoundpostError) as refusal:
        parse_config(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "line",
    ["password: *hunter2", "password: !hunter2", 'password: "hunter2', "password:hunter2", "password: &hunter2",
     "password: !hunter2!x", "password: hunter2: x", "url: mqtt://a:hunter2@host:port"],
)  # fmt: skip
def test_a_badly_typed_password_is_refused_and_not_shown(line):
    with pytest.raises(SoundpostError) as refusal:
        parse_config(f"broker:\n  username: a\n  {line}\n")
    assert "hunter2" not in str(refusal.value)


def test_a_password_is_in_no_repr_and_a_readable_one_is_noticed(tmp_path):
    path = tmp_path / "sensor.yaml"
    path.write_text("broker: {url: 'mqtt://a:hunter%32@127.0.0.1'}")
    config = load_config(path)
    assert config.broker.resolve().password == "hunter2"
    assert "hunter" not in f"{config!r} {config.broker.resolve()!r} {config.broker.resolve()}"
    for mode, exposed in ((0o644, [path]), (0o600, [])):
        path.chmod(mode)
        assert exposed_secrets(config, path) == exposed


def test_each_sensor_has_its_own_default_folder(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    assert Config(id="pond").folder == Path("/state/soundpost/pond")


@pytest.mark.parametrize(
    "typed",
    [
        '[dog, "Baby cry, infant cry", Children\'s song]',
        """dog, "Baby cry, infant cry",Children's song,""",
        "dog , “Baby cry, infant cry”, Children's song",
        '''"[dog, 'Baby cry, infant cry', Children's song]"''',
    ],
)
def test_a_list_means_the_same_however_it_is_typed(typed):
    rules = parse_config(f"rules:\n  always_notify: {typed}").rules
    assert rules.always_notify == ("dog", "Baby cry, infant cry", "Children's song")


def test_names_that_the_user_chooses():
    config = parse_config("states: {pump on: {away_s: 600}, 07: }\nrules: {notify_after_s: {water: 600}}\nmethod: PSM")
    assert {name: state.away_s for name, state in config.states.items()} == {"pump on": 600, "07": None}
    assert (config.rules.notify_after_s, config.method) == ({"water": 600}, "psm")
    for text, cause in {
        "states: {pump: {away: 5}}": "did you mean `away_s`",
        "states: {pump: {}, pump: {}}": "given twice",
        "rules: {notify_after_s: {water: soon}}": "notify_after_s.water`: expected a whole number",
        "rules: {no_clip: '[speech'}": "no partner",
    }.items():
        with pytest.raises(SoundpostError, match=cause):
            parse_config(text)


def test_numbers_are_read_as_people_type_them_unless_they_could_be_two():
    for typed in ("86,400", "86 400", "86_400", "86'400", "+86400.0"):
        assert parse_config(f"enrol_s: {typed}").enrol_s == 86_400
    assert parse_config("sensitivity: 0,125").sensitivity == 0.125
    for text in ("enrol_s: 1.000", "clips:\n  quota_mb: 1,500"):
        with pytest.raises(SoundpostError, match="could be 1"):
            parse_config(text)


def test_a_choice_that_may_be_left_out_takes_any_letter_case_and_lists_its_words():
    config = parse_config("rules: {drifts: All}\nstates: {leak: {standing: Fault}}")
    assert (config.rules.drifts, config.states["leak"].standing) == ("all", "fault")
    with pytest.raises(SoundpostError, match="expected all or unusual"):
        parse_config("rules: {drifts: every}")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [('state_dir: "D:\\01"', "single quotes"), ("model: ''", "leave the key out"), ("trust: ''", "leave the key out")],
)
def test_text_that_cannot_be_a_path_is_refused(text, remedy):
    with pytest.raises(SoundpostError, match=f"line 1.*{remedy}"):
        parse_config(text)

import re
import socket
import time
from contextlib import redirect_stdout

import httpx
import pytest

from soundpost.errors import SoundpostError
from soundpost_trainer.commands.fleet_console import invite
from soundpost_trainer.console import access, metrics, server
from soundpost_trainer.console.guard import MOST_FORM_BYTES, origin_of
from soundpost_trainer.console.pages import (
    audio,
    drifts,
    fleet,
    models,
    review,
    sensor,
    session,
    settings,
    states,
    system,
    teaching,
)
from soundpost_trainer.fleet.registry import history, keys, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.notices import ADDRESS_FACT
from tests.support.commands import soundpost

ROUTES = [
    (method, re.sub(r"{\w+}", "1", route.path.replace("{name}", "pond")))
    for part in (audio, drifts, fleet, models, review, sensor, session, settings, states, system, teaching, metrics)
    for route in part.router.routes
    for method in route.methods
]


def test_a_link_logs_in_once(registry, stranger):
    link = access.login_link(registry)
    assert stranger.head(link).status_code == 401  # A link checker does not use it up.
    response = stranger.get(link)
    assert (response.status_code, response.headers["location"]) == (303, "/")
    assert {"HttpOnly", "SameSite=lax", "Path=/"} <= set(response.headers["set-cookie"].split("; "))
    assert stranger.get("/").status_code == 200
    assert "set-cookie" not in stranger.get(link).headers
    stranger.cookies.clear()
    again = stranger.get(link)
    assert again.status_code == 401
    assert "used up" in again.text


def test_links_and_sessions_expire(registry, monkeypatch):
    registry.set_fact(ADDRESS_FACT, "http://127.0.0.1:1")
    start = time.time()
    early, late = (access.login_link(registry).partition("=")[2] for _ in range(2))
    monkeypatch.setattr(time, "time", lambda: start + 590)
    opened = access.log_in(registry, early)
    monkeypatch.setattr(time, "time", lambda: start + 700)
    assert access.log_in(registry, late) is None
    assert access.session_of(registry, opened)
    monkeypatch.setattr(time, "time", lambda: start + 15 * 86_400)
    assert not access.session_of(registry, opened)


def test_unused_links_are_bounded(registry, monkeypatch):
    monkeypatch.setattr(access, "MOST_OF_A_KIND", 3)
    registry.set_fact(ADDRESS_FACT, "http://127.0.0.1:1")
    tokens = [access.login_link(registry).partition("=")[2] for _ in range(5)]
    assert [bool(access.log_in(registry, token)) for token in tokens] == [False, False, True, True, True]


def test_without_a_session_nothing_is_shown_or_changed(registry, stranger):
    sensors.add(registry, "pond")
    for method, path in [*ROUTES, ("GET", "/docs"), ("GET", "/?token="), ("GET", "/?token=é*"), ("POST", "/static/x")]:
        response = stranger.request(method, path)
        assert response.status_code == (200 if path == "/login" else 401), path
        assert "pond" not in response.text
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert history.actions(registry) == []
    assert stranger.get("/static/console.css").status_code == 200
    assert stranger.get("/static/%2e%2e/access.py").status_code == 404


def test_every_change_needs_the_sessions_token_and_the_consoles_origin(registry, operator, stranger):
    sensors.add(registry, "pond")
    stranger.get(access.login_link(registry))
    own, others, before = operator.csrf, stranger.csrf, history.actions(registry)
    for path in (path for method, path in ROUTES if method == "POST"):
        for token in ("", "é", others):
            assert operator.post(path, data={"csrf": token, "decision": "accept"}).status_code == 403, path
        for origin in ("null", "http://127.0.0.1:1", "https://example.org"):
            assert operator.post(path, data={"csrf": own}, headers={"Origin": origin}).status_code == 403, path
    assert operator.get("/logout").status_code == 405
    assert operator.post("/logout", data={"csrf": own, "more": "x" * MOST_FORM_BYTES}).status_code == 413
    assert operator.post("/logout", content=iter([b"csrf=", own.encode()])).status_code == 413
    assert history.actions(registry) == before


@pytest.mark.parametrize("how", ["button", "command"])
def test_logging_out_voids_the_cookie(registry, operator, how):
    cookies = dict(operator.cookies)
    if how == "button":
        operator.post("/logout", data={"csrf": operator.csrf})
    else:
        link = soundpost("fleet", "login", "--data-dir", registry.data_dir).out.strip()
        assert soundpost("fleet", "logout", "--data-dir", registry.data_dir).out == "Ended 1 session\n"
        assert operator.get(link).status_code == 401
    operator.cookies = cookies
    assert operator.get("/").status_code == 401


def test_a_read_only_login_sees_the_pages_and_changes_nothing(registry, stranger):
    sensors.add(registry, "pond")
    stranger.get(
        soundpost("fleet", "login", "--name", "bo", "--read-only", "--data-dir", registry.data_dir).out.strip()
    )
    csrf, before = stranger.csrf, history.actions(registry)
    assert stranger.get("/sensors/pond/settings").status_code == 200
    for path in (path for method, path in ROUTES if method == "POST" and path != "/logout"):
        response = stranger.post(path, data={"csrf": csrf})
        assert (response.status_code, "read-only" in response.text) == (403, True), path
    assert history.actions(registry) == before
    assert stranger.post("/logout", data={"csrf": csrf}).status_code == 303


def test_the_log_names_each_login_and_one_is_revoked_alone(registry, operator, stranger):
    def fleet(*words):
        return soundpost("fleet", *words, "--data-dir", registry.data_dir)

    sensors.add(registry, "pond")
    stranger.get(fleet("login", "--name", " Ana  Ruiz ").out.strip())
    spare = fleet("login", "--name", "ana ruiz").out.strip()
    stranger.submit("/sensors/pond/settings", sensitivity="0.7")
    operator.submit("/sensors/pond/settings", sensitivity="0.8")
    assert [one.actor for one in history.actions(registry, "pond")] == ["Ana Ruiz", "console"]
    assert re.search(r"Ana Ruiz +change +session", fleet("logins").out)
    assert "no login is named 'bo'" in fleet("logout", "bo").err
    assert fleet("logout", "ANA RUIZ").out == "Ended 1 session\n"
    assert [stranger.get("/").status_code, stranger.get(spare).status_code, operator.get("/").status_code] == [
        401,
        401,
        200,
    ]


@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("/sensors/pond/episodes/a:b", "/sensors/pond/episodes/a%3Ab"),
        ("/review?site=Mill+2", None),
        ("/favicon.ico", "/"),
        ("/%2Fexample.org", "/"),
        ("/%5Cexample.org", "/"),
    ],
)
def test_a_login_leads_on_to_the_page_that_was_asked_for_and_never_to_another_site(registry, stranger, asked, reached):
    assert stranger.get(asked).status_code == 401
    assert stranger.get(access.login_link(registry)).headers["location"] == (reached or asked)
    assert stranger.get(access.login_link(registry)).headers["location"] == "/"


def test_it_answers_only_under_its_own_names(operator):
    for host, status in {"localhost:9": 200, "[::1]:9": 200, "example.org": 421, "127.0.0.1.example.org": 421}.items():
        cookie = "; ".join(map("=".join, operator.cookies.items()))
        assert operator.get("/", headers={"Host": host, "Cookie": cookie}).status_code == status, host


def test_the_metrics_token_opens_metrics_and_nothing_else(registry, operator, stranger):
    def command(*words):
        return soundpost("fleet", "metrics-token", "--data-dir", registry.data_dir, *words).out.strip()

    def status(path, token):
        return stranger.get(path, headers={"Authorization": f"Bearer {token}"}).status_code

    old, new = command(), command()
    (cookie,) = operator.cookies.jar
    assert [status("/metrics", token) for token in (new, old, cookie.value)] == [200, 401, 401]
    assert operator.get("/metrics").status_code == 401
    assert status("/", new) == status(f"/?token={new}", new) == 401
    assert stranger.get("/", headers={"Cookie": f"{cookie.name}={new}"}).status_code == 401
    command("--revoke")
    assert status("/metrics", new) == 401


def test_no_secret_is_stored_or_logged(registry, stranger, caplog):
    caplog.set_level("DEBUG")
    used, unused = access.login_link(registry), access.login_link(registry)
    stranger.get(used)
    secrets = [used[-48:], unused[-48:], *stranger.cookies.values(), access.new_metrics_token(registry)]
    stored = b"".join(path.read_bytes() for path in registry.data_dir.rglob("*") if path.is_file())
    logged = "".join(record.getMessage() for record in caplog.records if not record.name.startswith("http"))
    assert not any(secret.encode() in stored or secret in logged for secret in secrets)


def test_no_link_goes_to_systemds_journal(registry, address, tmp_path, monkeypatch):
    for name, is_journal in (("journal", True), ("pipe", False)):
        with (tmp_path / name).open("w") as stream, redirect_stdout(stream):
            journal = (tmp_path / "journal").stat()
            monkeypatch.setenv("JOURNAL_STREAM", f"{journal.st_dev}:{journal.st_ino}")
            invite(registry)
        assert address in (tmp_path / name).read_text()
        assert ("token=" in (tmp_path / name).read_text()) != is_journal


def test_two_consoles_on_one_host_keep_their_own_logins(tmp_path, operator):
    other = Registry(tmp_path / "other", create=True)
    keys.ensure(other)
    with server.serving(other.data_dir, port=0) as address:
        assert operator.get(address).status_code == 401
        operator.get(access.login_link(other))
        assert operator.get(address).status_code == operator.get("/").status_code == 200


def test_a_taken_port_is_avoided_unless_it_was_asked_for(registry, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        with server.serving(registry.data_dir) as address:
            assert re.fullmatch(rf"http://127\.0\.0\.1:(?!{port}$)\d+", address)
            assert httpx.get(access.login_link(registry), trust_env=False).status_code == 303
        for options in ({"port": port}, {"url": "https://example.org"}):
            with pytest.raises(SoundpostError, match="already in use"), server.serving(registry.data_dir, **options):
                pass


def test_the_consoles_url_is_read_as_a_browser_would_send_it():
    assert origin_of(" HTTPS://Sound.Example.org:443/") == "https://sound.example.org"
    assert origin_of("http://[::1]:8080") == "http://[::1]:8080"
    for url in ("sound.example.org", "https://example.org/console", "https://me@example.org", "https://a:99999"):
        with pytest.raises(SoundpostError, match="no path"):
            origin_of(url)


def test_login_before_any_serve_says_what_to_do(registry):
    outcome = soundpost("fleet", "login", "--data-dir", registry.data_dir)
    assert outcome.status == 1
    assert "soundpost serve" in outcome.err


@pytest.mark.parametrize(
    ("referer", "reached"),
    [
        ("https://sound.example.org/review?site=North+farm&page=2", "/review?site=North+farm&page=2"),
        ("http://localhost:8471/software", "/software"),
        ("http://localhost:8471//example.org/review", "/"),
        ("", "/"),
    ],
)
def test_a_form_leads_back_to_its_page_which_says_once_why_it_was_refused(operator, referer, reached):
    response = operator.post("/rollouts/7/cancel", data={"csrf": operator.csrf}, headers={"Referer": referer})
    assert (response.status_code, response.headers["location"]) == (303, reached)
    assert ['role="alert"' in operator.get(reached).text for _ in range(2)] == [True, False]

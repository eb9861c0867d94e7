import http.client
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest
from console_site import Analyst, Page, copy_of_store, id_of, stored

from flowvane.cli.console import warn_if_exposed
from flowvane.console import access, server
from flowvane.console.app import create_app
from flowvane.console.site import Site, site_of
from flowvane.store.database import open_store


@pytest.fixture
def analyst(tmp_path):
    return Analyst(copy_of_store(tmp_path))


@pytest.fixture
def served(monkeypatch):
    """The commands run up to the point where they would wait for requests, and then the test's `visit` does."""

    def serve_with(visit):
        def serve(store, listener, site, when_ready):
            when_ready()
            visit(create_app(store, site).test_client())

        monkeypatch.setattr(server, "serve", serve)

    return serve_with


def test_every_route_needs_a_session(analyst):
    app = create_app(analyst.path)
    routes = [rule for rule in app.url_map.iter_rules() if rule.endpoint not in ("static", "guards.sign_in")]
    assert len(routes) > 10
    for route in routes:
        url = route.build({"incident_id": id_of(analyst.path, "beacon"), "way": "next"}, append_unknown=False)[1]
        for method in route.methods:
            assert app.test_client().open(url, method=method).location.startswith("/sign-in")


def test_only_the_secret_in_a_form_signs_in(analyst):
    client = create_app(analyst.path).test_client()
    for wrong in ("", "é", analyst.secret[:-1]):
        assert client.post("/sign-in", data={"secret": wrong}).status_code == 403
    assert "Set-Cookie" not in client.get(f"/sign-in?secret={analyst.secret}").headers
    response = client.post("/sign-in", data={"secret": f" {analyst.secret}\n", "next": "/?kind=beacon"})
    assert response.location == "/?kind=beacon"
    assert response.headers["Set-Cookie"].endswith("HttpOnly; Path=/; SameSite=Lax")
    assert "Secure" not in response.headers["Set-Cookie"]
    session = re.search("=(.*?);", response.headers["Set-Cookie"])[1]
    assert not any(text.encode() in analyst.path.read_bytes() for text in (analyst.secret, session))


def test_store_without_a_secret_lets_nobody_in(tmp_path):
    assert create_app(copy_of_store(tmp_path)).test_client().post("/sign-in", data={"secret": ""}).status_code == 403


def test_no_redirect_leaves_the_site(analyst):
    for url in ("//other.example", "https://other.example", "/\\other.example", "/\t/other.example", "javascript:1"):
        assert analyst.client.get("/sign-in", query_string={"next": url}).location == "/"
        assert analyst.client.post("/verdicts/undo", data={"token": analyst.token, "back": url}).location == "/"


@pytest.mark.parametrize("end", ["sign-out", "new secret", "age"])
def test_copy_of_a_cookie_dies_with_its_session(analyst, monkeypatch, end):
    client = create_app(analyst.path).test_client(use_cookies=False)
    cookie = {"Cookie": client.post("/sign-in", data={"secret": analyst.secret}).headers["Set-Cookie"].split(";")[0]}
    token = Page(client.get("/", headers=cookie)).find(name="token")[0]["value"]
    if end == "sign-out":
        client.post("/sign-out", data={"token": token}, headers=cookie)
    elif end == "age":
        later = time.time() + access.SESSION_SECONDS
        monkeypatch.setattr(time, "time", lambda: later)
    else:
        with open_store(analyst.path) as store:
            access.new_secret(store)
    assert client.get("/", headers=cookie).status_code == 303
    assert client.get("/status", headers={**cookie, "X-Refresh": "1"}).status_code == 401


def test_two_consoles_on_one_host_have_their_own_cookies(analyst):
    clients = [create_app(analyst.path, Site(port=port)).test_client() for port in (8420, 8421)]
    cookies = [each.post("/sign-in", data={"secret": analyst.secret}).headers["Set-Cookie"] for each in clients]
    assert len({cookie.partition("=")[0] for cookie in cookies}) == 2


def test_forged_or_oversized_form_changes_nothing(analyst):
    form = {"id": id_of(analyst.path, "beacon"), "verdict": "attack"}
    for token in ("", "é", access.form_token("another session")):
        assert analyst.client.post("/verdicts", data={**form, "token": token}).status_code == 403
    form["token"] = analyst.token
    for origin in ("http://other.example", "http://localhost:9", "null"):
        assert analyst.client.post("/verdicts", data=form, headers={"Origin": origin}).status_code == 403
    assert analyst.client.post("/verdicts", data={**form, "note": "x" * 200_000}).status_code == 413
    assert not stored(analyst.path, "attack")
    analyst.client.post("/verdicts", data=form, headers={"Origin": "http://localhost"})
    assert stored(analyst.path, "attack")


@pytest.mark.parametrize(
    ("listen", "public_url", "own", "foreign"),
    [
        ("8420", None, ["localhost:9000", "127.0.0.1", "[::1]:8420"], ["localhost.other.example", "192.0.2.1", ""]),
        ("192.0.2.1:80", None, ["192.0.2.1"], ["192.0.2.2", "other.example@localhost"]),
        ("[::]:8420", None, ["192.0.2.1:8420", "[2001:db8::1]"], ["other.example"]),
        (":8420", "https://IDS.example:443/", ["ids.example", "localhost"], ["www.ids.example"]),
    ],
)
def test_host_header_is_checked(tmp_path, listen, public_url, own, foreign):
    client = create_app(tmp_path / "unread.db", site_of(listen, public_url)).test_client()
    statuses = [client.get("/sign-in", environ_overrides={"HTTP_HOST": host}).status_code for host in own + foreign]
    assert statuses == [200] * len(own) + [400] * len(foreign)


@pytest.mark.parametrize("host", ["ids.example", "127.0.0.1:8420"])
def test_cookie_is_secure_behind_tls(analyst, host):
    client = create_app(analyst.path, site_of("8420", "https://ids.example")).test_client()
    headers = {"Host": host, "Origin": "https://ids.example"}
    assert "Secure" in client.post("/sign-in", data={"secret": analyst.secret}, headers=headers).headers["Set-Cookie"]


def test_every_answer_has_the_strict_headers(analyst):
    for url in ("/", "/sign-in", "/nothing", "/status", "/static/console.js"):
        with analyst.client.get(url) as response:
            policy = response.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
            assert response.headers["Cache-Control"] == "no-store"
            assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_store_that_has_gone_is_a_plain_error(analyst):
    analyst.path.unlink()
    page = analyst.get("/")
    assert page.status == 503
    assert analyst.path.name not in page.text


def test_mistakes_at_the_start_are_one_line(cli, analyst, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, text in (
            ([tmp_path / "none.db"], "no such store"),
            ([analyst.path, "--new-secret", "--listen", f"127.0.0.1:{taken.getsockname()[1]}"], "already in use"),
            ([analyst.path, "--listen", "127.0.0.1:99999"], "give an address and a port"),
            ([analyst.path, "--public-url", "https://ids.example/console"], "without a path"),
        ):
            result = cli("console", *arguments)
            assert (result.status, result.err.count("\n")) == (2, 1)
            assert text in result.err
    assert analyst.get("/").path == "/"


def test_listening_beyond_loopback_is_warned_of(capsys):
    warn_if_exposed(site_of("[::1]:8420"))
    assert not capsys.readouterr().err
    warn_if_exposed(site_of("0.0.0.0:8420"))
    assert "WITHOUT TLS" in capsys.readouterr().err


def test_secret_is_printed_once_until_it_is_replaced(cli, served, tmp_path):
    served(lambda client: None)
    start = ["console", copy_of_store(tmp_path), "--listen", "127.0.0.1:0"]
    first, again, replaced = (re.findall("[0-9a-f]{40}", cli(*start, *more).out) for more in ([], [], ["--new-secret"]))
    assert (len(first), len(again), len(replaced)) == (1, 0, 1)
    assert first != replaced


def test_demo_signs_in_by_link_to_a_story_with_history(cli, served, capsys, monkeypatch):
    monkeypatch.setattr("flowvane.cli.demo._open_browser", lambda link: None)
    monkeypatch.setattr("flowvane.simulate.story._FLOWS_PER_DAY", 3_000)
    pages = []

    def visit(client):
        link = re.search(r"/sign-in\S+", capsys.readouterr().out)[0]
        worst = Page(client.get(link, follow_redirects=True)).ids[0]
        pages.append(Page(client.get(f"/incidents/{worst}")))

    served(visit)
    assert cli("demo", "--console", "--listen", "127.0.0.1:0").status == 0
    assert "Nobody contacted it in the 3 days before" in pages[0].text


@pytest.mark.smoke
def test_server_answers_and_ends_cleanly_on_sigterm(tmp_path):
    with open_store(tmp_path / "site.db", create=True):
        command = [sys.executable, "-m", "flowvane", "console", tmp_path / "site.db", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r":(\d+)/", process.stdout.readline())[1])
            for path in ("/sign-in", "/static/console.css"):
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
                    connection.request("GET", path)
                    assert connection.getresponse().status == 200
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 0)

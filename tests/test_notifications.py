import email
import email.policy
import hashlib
import json
import logging
import re
import smtplib
import sqlite3
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, closing
from unittest.mock import MagicMock

import pytest
import requests
from mock_receiver import MockReceiver

from flowvane.errors import FlowvaneError
from flowvane.notifications import messages
from flowvane.notifications import outbox as outbox_module
from flowvane.notifications.defanging import defanged
from flowvane.notifications.notifier import Notifier
from flowvane.notifications.pacing import Pace, Timing
from flowvane.notifications.receivers import check_urls

QUICK = Timing(first_retry=0.02, longest_retry=0.05, poll=0.05)
SINGLY = QUICK._replace(singles=100)
SECRET = "hunter2swordfish"
HOSTILE = "@everyone <!channel> <b>x</b> [a](http://evil.example/) **b** `c` :smile: \\n\r\nBcc: =?utf-8?q?x?= \u202e"


def incident(number=1, severity="high", day=8, **changes):
    return {
        "id": f"{number:016x}",
        "status": "close",
        "kind": "beacon",
        "host": f"10.0.{number // 250}.{number % 250}",
        "direction": "outbound",
        "severity": severity,
        "score": {"critical": 8.5, "high": 5.5, "medium": 3.0}[severity] + number / 1e6,
        "first_seen": "2026-01-08T09:00:00.000000Z",
        "last_seen": f"2026-01-{day:02}T15:00:00.000000Z",
        "flows": 360,
        "targets": ["203.0.113.7"],
        "target_count": 1,
        "ports": [443],
        "port_count": 1,
        "names": ["cdn.evil.example"],
        "techniques": ["T1071"],
        "reasons": ["calls cdn.evil.example every 60 s, 360 times in 6 h", "sent 4.7 MB"],
        "examples": [],
        "evidence": [],
    } | changes


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def run(urls, outbox, incidents, timing=SINGLY):
    with Notifier(urls, outbox, timing) as notifier:
        notifier.consider(incidents)


def said(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "flowvane"]


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(MockReceiver(**options))


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def outbox(tmp_path):
    return tmp_path / "site.state.notices"


@pytest.fixture
def start_process(outbox):
    """One that has considered an incident, and closes its notifier when its input ends."""
    script = (
        "import json, sys; from pathlib import Path; from flowvane.notifications.notifier import Notifier\n"
        "notifier = Notifier([sys.argv[1]], Path(sys.argv[2])); notifier.consider([json.loads(sys.argv[3])])\n"
        "sys.stdin.read(); notifier.close(0.05)"
    )
    with ExitStack() as stack:

        def start(url):
            command = [sys.executable, "-c", script, url, outbox, json.dumps(incident())]
            process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE))
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.smoke
def test_a_lone_incident_goes_out_at_once_and_says_what_happened(receiver):
    with Notifier([receiver.url], None) as notifier:
        notifier.consider([incident()])
        [message] = receiver.wait_for(1, seconds=3)
    assert (message["title"], message["type"]) == ("High: beacon from 10.0.0.1", "warning")
    assert message["message"].splitlines() == [
        "Why: calls cdn[.]evil[.]example every 60 s, 360 times in 6 h",
        "Targets: 203[.]0[.]113[.]7",
        "Names: cdn[.]evil[.]example",
        "When: 2026-01-08 09:00:00 UTC, for 6 h",
        "Traffic: 360 flows, port 443",
        "Also: sent 4.7 MB",
        "Incident 0000000000000001, score 5.5",
    ]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        pytest.param("medium:8", "", id="medium"),
        pytest.param("medium:8 high:8 high:9 critical:9 high:9 critical:10", "High Critical", id="rising"),
        pytest.param("critical:8 high:8", "Critical", id="falling"),
        pytest.param("high:8 high:14 high:20", "High", id="long-lived"),
        pytest.param("high:8 medium:14 high:20", "High", id="weaker for a while"),
        pytest.param("high:8 high:16 high:17", "High High", id="resumed"),
        pytest.param("high:8 medium:16 high:17", "High High", id="resumed weakly"),
        pytest.param("critical:8 high:16 critical:8 high:16", "Critical High", id="resumed and read again"),
    ],
)
def test_each_level_is_told_once(receiver, records, expected):
    with Notifier([receiver.url, receiver.url], None, SINGLY) as notifier:
        for severity, day in (record.split(":") for record in records.split()):
            notifier.consider([incident(1, severity, int(day))])
    assert [title.split(":")[0] for title in receiver.titles] == expected.split()


def test_a_merged_record_is_not_told(receiver):
    run([receiver.url], None, [incident(1, merged=True), incident(2, status="open")])
    assert receiver.titles == ["High: beacon from 10.0.0.2"]


def test_a_rerun_tells_only_a_new_receiver(new_receiver, outbox):
    old, new = new_receiver(), new_receiver()
    run([old.url], outbox, [incident()])
    run([new.url, old.url], outbox, [incident()])
    assert len(old.messages) == len(new.messages) == 1
    assert outbox.stat().st_mode & 0o777 == 0o600
    assert list(outbox.parent.iterdir()) == [outbox]


def test_the_ledger_forgets_the_incidents_untouched_for_longest(receiver, monkeypatch):
    monkeypatch.setattr(outbox_module, "MOST_REMEMBERED", 2)
    with Notifier([receiver.url], None, SINGLY) as notifier:
        for number in (1, 2, 1, 3, 1, 2):
            notifier.consider([incident(number)])
    assert sorted(title[-1] for title in receiver.titles) == ["1", "2", "2", "3"]


def test_a_batch_gives_its_worst_singly_and_the_rest_as_a_digest(receiver):
    incidents = [incident(number, "critical" if number < 5 else "high") for number in range(1_200)]
    run([receiver.url], None, incidents, Timing())
    assert receiver.titles == [
        *(f"Critical: beacon from 10.0.0.{number}" for number in (4, 3, 2)),
        "1,197 incidents: 2 critical, 1,195 high",
    ]
    lines = receiver.messages[-1]["message"].splitlines()
    assert lines[0] == (
        "Critical: beacon from 10.0.0.1 to cdn[.]evil[.]example, 2026-01-08 09:00:00 UTC, incident 0000000000000001"
    )
    assert lines[2].startswith("High: beacon from 10.0.4.199 ")
    assert lines[10:] == ["and 1,187 more"]


def test_a_followers_burst_gets_its_digest_when_the_window_ends(receiver):
    with Notifier([receiver.url], None, QUICK._replace(singles=1, window=0.4)) as notifier:
        start = time.monotonic()
        notifier.consider([incident(1), incident(2), incident(3)])
        receiver.wait_for(2)
        assert time.monotonic() - start >= 0.4
    assert receiver.titles == ["High: beacon from 10.0.0.3", "2 incidents: 2 high"]


def test_a_storm_gives_one_digest_a_window_until_a_window_is_quiet():
    pace = Pace(Timing(), has_backlog=False)
    for now in (0, 1, 2):
        assert (pace.hold(now, False), pace.wants_digest) == (0, False)
        pace.sent(now)
    assert pace.hold(10, False) == 50
    assert (pace.hold(60, False), pace.wants_digest) == (0, True)
    pace.sent(60)
    assert pace.hold(100, False) == 20
    pace.sent(120)
    assert (pace.hold(181, False), pace.wants_digest) == (0, False)


def test_retries_back_off_to_a_limit():
    pace, pauses = Pace(Timing(), has_backlog=False), []
    for _ in range(11):
        pace.failed(0)
        pauses.append(pace.hold(0, False))
    assert pauses == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_a_receiver_that_was_down_gets_a_digest_and_each_change_is_said_once(receiver, caplog):
    caplog.set_level(logging.INFO)
    receiver.status = 503
    with Notifier([f"{receiver.url}?optional=yes"], None, QUICK) as notifier:
        notifier.consider([incident(1), incident(2), incident(2, "critical")])
        receiver.wait_for(requests=3)
        assert notifier.waiting == 3
        receiver.status = 200
        until(lambda: notifier.waiting == 0)
    assert receiver.titles == ["2 incidents: 1 critical, 1 high"]
    assert said(caplog) == [
        "cannot notify receiver 1 (json): status 503; its notices wait, and it is tried again",
        "receiver 1 (json) gets its notices again",
    ]


def test_undelivered_notices_outlive_a_restart_and_a_run_with_other_receivers(new_receiver, outbox, caplog):
    down, other = new_receiver(listening=False), new_receiver()
    notifier = Notifier([down.url], outbox, QUICK)
    notifier.consider([incident(1), incident(2)])
    until(lambda: said(caplog))
    notifier.close(0.1)
    assert "no connection" in said(caplog)[0]
    assert said(caplog)[1:] == [f"2 notices undelivered, and kept in {outbox} for the next run"]
    run([other.url], outbox, [incident(3)])
    down.listen()
    run([down.url], outbox, [])
    assert (down.titles, other.titles) == (["2 incidents: 2 high"], ["High: beacon from 10.0.0.3"])


def test_a_hanging_receiver_stalls_nothing(new_receiver, caplog):
    hanging, sound = new_receiver(), new_receiver()
    hanging.hang()
    notifier = Notifier([hanging.url, sound.url], None, QUICK)
    notifier.consider([incident(1)])
    hanging.wait_for(requests=1)
    start = time.monotonic()
    notifier.consider([incident(2)])
    until(lambda: notifier.waiting == 2)
    notifier.close(0.05)
    assert time.monotonic() - start < 3
    assert len(sound.messages) == 2
    assert said(caplog) == ["2 notices undelivered, and not kept for the next run"]


def test_a_send_that_never_ends_is_given_up_and_tried_again(receiver, caplog):
    receiver.hang()
    with Notifier([receiver.url], None, QUICK._replace(longest_send=0.2)) as notifier:
        notifier.consider([incident()])
        receiver.wait_for(requests=2, seconds=3)
        receiver.answer()
    assert "no answer" in said(caplog)[0]
    assert notifier.waiting == 0


def test_a_hanging_receiver_does_not_keep_the_process_alive(receiver, start_process):
    receiver.hang()
    process = start_process(receiver.url)
    receiver.wait_for(requests=1)
    _, errors = process.communicate(timeout=3)
    assert process.returncode == 0
    assert b"1 notice undelivered, and kept" in errors


def test_a_second_process_leaves_a_notice_to_the_first_until_that_is_killed(receiver, outbox, start_process):
    receiver.status = 503
    receiver.hang()
    process = start_process(receiver.url)
    receiver.wait_for(requests=1)
    receiver.status = 200
    with Notifier([receiver.url], outbox, QUICK) as notifier:
        notifier.consider([incident()])
        time.sleep(0.2)
        assert (len(receiver.requests), notifier.waiting) == (1, 1)
        process.kill()
        process.wait()
        receiver.answer()
    assert receiver.titles == ["High: beacon from 10.0.0.1"]


def test_a_store_is_shared_and_left_as_it_was(receiver, outbox):
    with closing(sqlite3.connect(outbox, isolation_level=None)) as store:
        store.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 7; CREATE TABLE verdicts (id)")
        receiver.hang()
        with Notifier([receiver.url], outbox, QUICK) as notifier:
            notifier.consider([incident()])
            receiver.wait_for(requests=1)
            store.execute("BEGIN IMMEDIATE")
            receiver.answer()
            time.sleep(0.1)
            notifier.consider([incident(2, "medium")])
            assert notifier.waiting == 1
            store.execute("COMMIT")
        assert (len(receiver.requests), notifier.waiting) == (1, 0)
        assert store.execute("SELECT * FROM pragma_user_version, pragma_journal_mode").fetchone() == (7, "wal")
        assert store.execute("SELECT name FROM sqlite_master WHERE name NOT LIKE 'notice%'").fetchall() == [
            ("verdicts",)
        ]


@pytest.mark.parametrize("name", ["notes.txt", "missing/outbox"])
def test_an_unusable_outbox_is_an_error(receiver, tmp_path, name):
    (tmp_path / "notes.txt").write_text("not a database\n" * 20)
    with pytest.raises(FlowvaneError, match=f"{name}: cannot keep notices"):
        Notifier([receiver.url], tmp_path / name)


def test_receivers_can_be_changed_and_a_bad_url_leaves_the_old_ones(new_receiver):
    first, second = new_receiver(), new_receiver()
    with Notifier([], None, QUICK) as notifier:
        notifier.use([first.url])
        with pytest.raises(FlowvaneError, match=r"receiver 2 \(nothing\)"):
            notifier.use([second.url, "nothing://here"])
        notifier.consider([incident(1)])
        first.wait_for(1)
        notifier.use([second.url])
        notifier.consider([incident(2)])
    assert (first.titles, second.titles) == (["High: beacon from 10.0.0.1"], ["High: beacon from 10.0.0.2"])


def test_without_urls_apprise_is_not_imported_and_no_outbox_is_made(outbox):
    script = (
        "import sys; from pathlib import Path; from flowvane.notifications.notifier import Notifier\n"
        "with Notifier([], Path(sys.argv[1])) as notifier: notifier.consider([])\n"
        "sys.exit('apprise' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, outbox], check=True)
    assert not outbox.exists()


@pytest.mark.parametrize(
    "url",
    [
        SECRET,
        f"nothing://{SECRET}",
        f"tgram://{SECRET}",
        f"json://a:{SECRET}@",
        f"json://127.0.0.1/?method={SECRET}",
        f"json://127.0.0.1/a, json://127.0.0.1/{SECRET}",
    ],
)
def test_a_bad_url_is_refused_without_its_secret(url, caplog):
    caplog.set_level(1)
    with pytest.raises(FlowvaneError, match="receiver 1") as caught:
        check_urls([url])
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + caplog.text
    assert caught.value.__context__ is None


def test_secrets_reach_neither_a_log_nor_the_outbox(new_receiver, outbox, caplog, capfd):
    caplog.set_level(1)
    receiver = new_receiver(listening=False)
    url = f"json://user:{SECRET}@{receiver.address}/{SECRET}?-token={SECRET}&+X-Key={SECRET}"
    with Notifier([url], outbox, QUICK) as notifier:
        notifier.consider([incident()])
        until(lambda: said(caplog))
        receiver.listen()
        receiver.wait_for(1)
    assert {record.name for record in caplog.records} == {"flowvane"}
    written = caplog.text + "".join(capfd.readouterr()) + outbox.read_text("latin-1")
    assert SECRET not in written
    assert hashlib.sha256(url.encode()).hexdigest()[:12] not in written
    requests.post(f"http://{receiver.address}/own", json={})
    assert "POST /own" in caplog.text


def test_a_receiver_has_another_key_in_each_outbox(receiver, tmp_path):
    keys = set()
    for path in (tmp_path / "a", tmp_path / "b"):
        run([receiver.url], path, [incident()])
        with closing(sqlite3.connect(path)) as database:
            keys.update(database.execute("SELECT receiver FROM notice_ledger"))
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4.7 GB, 12.5% to 10.0.0.9:445 (fd00::1) on 22/tcp at 09:15; so.", None),
        ("Überfall \u2013 bad_ips: a-b", None),
        ("https://www.evil.example/a", "https[:]//www[.]evil[.]example/a"),
        ("192.0.2.1, 2001:db8::1", "192[.]0[.]2[.]1, 2001[:]db8[:][:]1"),
        ("10.0.0.1.evil.example 10.0.0.1/x", "10[.]0[.]0[.]1[.]evil[.]example 10[.]0[.]0[.]1/x"),
        ("fd00::1%evil.example", "fd00[:][:]1%evil[.]example"),
        ("evil\u3002example", "evil%E3%80%82example"),
        ("a.(b) a::(b) [a](b)", "a.(b) a::(b) %5Ba%5D(b)"),
        ("@here <!here> #ops /stop", "%40here %3C%21here%3E %23ops %2Fstop"),
        ("_a_ a__b *c* ~d~ ||e|| &lt;", "%5Fa%5F a%5F%5Fb %2Ac%2A %7Ed%7E %7C%7Ce%7C%7C %26lt;"),
        (":smile: \\n\r\n\x00\ud800", "[:]smile: %5Cn%0D%0A%00%ED%A0%80"),
    ],
    ids=range(11),
)
def test_defanging(text, expected):
    assert defanged(text) == (expected or text)


def hostile_incident(number=1):
    fields = {"kind": HOSTILE, "host": HOSTILE[20:], "names": [HOSTILE], "targets": [HOSTILE], "reasons": [HOSTILE]}
    return incident(number, **fields)


def assert_inert(text):
    assert "%40everyone" in text
    assert not re.search(r"@everyone|!channel|<b>x|\]\(|http:|evil\.|\*\*|`|:smile:|😄|\nBcc|=\?|\u202e", text)


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        f"discord://{'1' * 24}/{'t' * 64}",
        f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
        "tgram://123456789:abcdefg_hijklmnop/100",
        "mmost://127.0.0.1/3ccdd113474722377935511fc85d3dd4",
        "json://127.0.0.1?format=html&emojis=yes",
    ],
    ids=["slack", "discord", "discord markdown", "telegram", "mattermost", "html"],
)
def test_an_attackers_text_stays_text_in_a_chat(url, receiver, monkeypatch):
    send = requests.Session.send

    def send_to_mock(session, request, **options):
        request.url = f"http://{receiver.address}/"
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", send_to_mock)
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)
    run([url], None, map(hostile_incident, range(3)), QUICK._replace(singles=1))
    single, digest = receiver.messages
    for payload in (single, digest):
        assert_inert(json.dumps(payload, ensure_ascii=False).replace("\\n", "\n"))


def test_an_attackers_text_stays_text_in_a_mail(monkeypatch):
    server = MagicMock()
    server.sendmail.return_value = {}
    monkeypatch.setattr(smtplib, "SMTP", lambda *_, **__: server)
    run(["mailto://127.0.0.1?from=ids@site.example&to=ops@site.example"], None, [hostile_incident()])
    mail = email.message_from_string(server.sendmail.call_args.args[2], policy=email.policy.default)
    assert mail["Bcc"] is None
    assert_inert(mail["Subject"])
    assert_inert(mail.get_body().get_content())


@pytest.mark.parametrize("room", [200, 1_600])
def test_long_messages_fit_and_keep_their_last_line(room):
    long = incident(kind="k" * 999, names=["a." * 999] * 10, reasons=["<" * 9_999] * 50)
    single, digest = messages.notice(long, room), messages.digest([long] * 10, 0, 500, room)
    assert max(len(message.title + message.body) for message in (single, digest)) <= room
    assert single.body.endswith("Incident 0000000000000001, score 5.5")
    assert digest.body.endswith(f"and {500 - digest.body.count('High')} more")

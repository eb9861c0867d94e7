import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from console_site import HOSTILE, SYNC_HOSTS, Analyst, copy_of_store, id_of, plant, plant_hostile, stored

from flowvane.console.typed import period_in, subject_in
from flowvane.store import runs
from flowvane.store.database import open_store
from flowvane.store.layers import remove_layers
from flowvane.store.rules import rules
from flowvane.wording import plain


@pytest.fixture
def analyst(tmp_path):
    return Analyst(copy_of_store(tmp_path))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """For the tests that change nothing."""
    return Analyst(copy_of_store(tmp_path_factory.mktemp("console")))


def beacon_of(analyst, host="10.0.1.34"):
    return id_of(analyst.path, "beacon", host)


@pytest.mark.smoke
def test_inbox_is_worst_first_and_every_link_from_it_opens(reader):
    page = reader.get("/")
    scores = {each.record["id"]: each.record["score"] for each in stored(reader.path)}
    assert [scores[each] for each in page.ids] == sorted(scores.values(), reverse=True)
    links = {link for link in page.links if link.startswith("/")}
    assert len(links) > 15
    assert dict.fromkeys(links, 200) == {link: reader.get(link).status for link in links}


@pytest.mark.parametrize(
    ("filters", "kinds"),
    [
        ({"kind": "dns tunnel"}, {"dns tunnel"}),
        ({"host": " 10[.]0[.]1[.]57 "}, {"exfiltration", "lateral movement"}),
        ({"name": "https://CDN.FontCache.example/x"}, {"beacon"}),
        ({"severity": "High", "since": "7 Jan 2026 17:00", "host": "10.0.1.57"}, {"exfiltration"}),
        ({"until": "2026-01-07", "name": "timesync", "kind": ""}, {"dns tunnel"}),
        ({"until": "2026-01-07 12:00", "name": "timesync"}, set()),
        ({"name": "%' OR 1=1 --"}, set()),
    ],
)
def test_filters(reader, filters, kinds):
    page = reader.get("/", **filters)
    assert page.status == 200
    assert {each.record["kind"] for each in stored(reader.path) if each.record["id"] in page.ids} == kinds


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("/?severity=huge", "give one of critical"),
        ("/?view=trash", "give one of inbox"),
        ("/?host=10.0.1", "one whole address"),
        ("/?since=soon", "give a time such as"),
        ("/?until=9999-12-31", "give a time such as"),
        ("/?since=2026-02-01&until=2026-01-01", "is before"),
        ("/?page=-1", "give a whole number"),
        ("/?page=" + "9" * 30, "give a whole number"),
        ("/host?address=10.0.1.34&at=0001-01-01", "give a time such as"),
        ("/host?address=10.0.1.34&order=x", "give one of flows"),
    ],
)
def test_bad_argument_gets_a_message(reader, url, message):
    page = reader.get(url)
    assert page.status == 400
    assert message in page.text


def test_times_as_people_type_them():
    noon = datetime(2026, 1, 8, 12, tzinfo=UTC)
    for text in ("2026-01-08 12:00", "2026-01-08T12", "2026-01-08t13:00+01:00", "Jan 8, 2026 12:00 UTC", "8.1.2026 12"):
        assert period_in(text, "it") == (noon, noon)
    assert period_in("2026/1/8", "it") == (noon - timedelta(hours=12), noon + timedelta(hours=12))
    assert abs(datetime.now(UTC) - timedelta(days=3) - period_in("3 days ago", "it")[0]) < timedelta(minutes=1)


def test_subjects_as_people_paste_them():
    for text in (" Evil.COM. ", "evil[.]com", "hxxps[://]me@evil(dot)com:8443/a?b", "*.evil.com", '"evil.com",'):
        assert subject_in(text) == "evil.com"
    for text in ("2001:DB8:0:0:0:0:0:7", "[2001:db8::0007]:443", "http://[2001:db8::7]/", "2001:db8::7%eth0"):
        assert subject_in(text) == "2001:db8::7"
    assert subject_in("10.0.0.1:22") == subject_in("::ffff:10.0.0.1") == "10.0.0.1"
    assert subject_in("bücher.example") == "xn--bcher-kva.example"


def test_pages_hold_each_incident_once_and_a_selected_one_stays(analyst):
    last = stored(analyst.path)[-1]
    plant(analyst.path, *({"id": f"p{n}", "host": f"10.9.0.{n}"} for n in range(60)))
    first, second = analyst.get("/").ids, analyst.get("/", page=99).ids
    assert len(first) == 50
    assert first + second == [each.record["id"] for each in stored(analyst.path)]
    assert analyst.get("/", keep=last.number).ids == [*first, last.record["id"]]
    assert analyst.get(f"/incidents/{first[-1]}/next").path == f"/incidents/{second[0]}"
    assert analyst.get(f"/incidents/{second[0]}/previous").path == f"/incidents/{first[-1]}"


def test_benign_verdict_takes_like_incidents_along_and_undo_brings_all_back(analyst):
    before, (judged, like) = analyst.get("/").ids, (beacon_of(analyst, host) for host in SYNC_HOSTS)
    page = analyst.post("/verdicts", id=judged, verdict="benign", note="our notes app")
    assert "1 like incident left the inbox too" in page.text
    assert set(before) - set(page.ids) == {judged, like}
    assert "our notes app" in analyst.get("/", view="benign").text
    hidden = analyst.get("/", view="hidden")
    assert hidden.ids == [like]
    assert f"like beacon on {SYNC_HOSTS[0]}" in hidden.text
    assert analyst.undo(page).ids == before


def test_reopening_withdraws_every_verdict(analyst):
    beacon = beacon_of(analyst)
    for verdict in ("benign", "attack"):
        analyst.post("/verdicts", id=beacon, verdict=verdict, note=f"surely {verdict}")
    assert re.search("Verdicts .*surely attack.*surely benign", analyst.get(f"/incidents/{beacon}").text)
    assert beacon in analyst.post("/verdicts/reopen", incident=beacon).ids


def test_verdict_on_an_incidents_page_goes_on_within_the_filter(analyst):
    first, second = analyst.get("/", host="10.0.1.57").ids
    url = "/verdicts?host=10.0.1.57"
    assert analyst.post(url, id=second, verdict="attack", onward=1).path == f"/incidents/{first}"
    assert analyst.post(url, id=first, verdict="attack", onward=1).path == "/"


def test_bad_verdict_changes_nothing(analyst):
    beacon = beacon_of(analyst)
    assert analyst.post("/verdicts", id=[beacon, "gone"], verdict="benign").status == 404
    assert analyst.post("/verdicts", id=beacon, verdict="maybe").status == 400
    assert analyst.post("/verdicts", id=beacon, verdict="benign", note="x" * 2_001).status == 400
    assert "Select an incident" in analyst.post("/verdicts", verdict="benign").text
    assert not stored(analyst.path, "benign")


def test_rule_is_proposed_added_removed_and_restored(analyst):
    beacon, rule = beacon_of(analyst), "beacon from 10.0.1.34 to cdn.fontcache.example port 443"
    proposal = analyst.get("/rules/new", incident=beacon).text
    assert rule in proposal
    assert "would have hidden 1 incident" in proposal
    assert "1 incident left" in analyst.post(f"/rules/new?incident={beacon}", text=rule, days="7", add=1).text
    assert f"Hidden by the rule {rule}" in analyst.get("/", view="hidden").text
    removed = analyst.post("/rules/remove", rule=analyst.get("/rules").find(name="rule")[0]["value"])
    assert beacon in removed.ids
    analyst.undo(removed)
    with open_store(analyst.path) as store:
        (restored,) = rules(store)
    assert (restored.text, restored.hidden, (restored.expires_at - datetime.now(UTC)).days) == (rule, 1, 6)


def test_rule_that_covers_an_attack_is_added_only_after_the_warning(analyst):
    analyst.post("/verdicts", id=beacon_of(analyst), verdict="attack")
    warned = analyst.post("/rules/new", text="beacon", add=1)
    assert "1 incident that you marked as attack" in warned.text
    assert not stored(analyst.path, "hidden")
    analyst.post("/rules/new", text="beacon", add=1, previewed=warned.find(name="previewed")[0]["value"])
    assert len(stored(analyst.path, "hidden")) == 2


def test_bad_rule_keeps_what_was_typed(reader):
    page = reader.post("/rules/new", text="beacon to nowhere", add=1)
    assert page.status == 400
    assert "beacon to nowhere" in page.text
    assert "'nowhere' is not a network" in page.text
    assert "does not cover all" in reader.post(f"/rules/new?incident={beacon_of(reader)}", text="port 22").text


def test_allow_file_is_named_as_the_reason(analyst):
    plant(analyst.path, {"id": "allowed", "host": "10.9.0.1"}, is_allowed=True)
    assert "--allow file" in analyst.get("/", view="hidden").text


@pytest.mark.parametrize(
    ("kind", "host", "texts"),
    [
        ("beacon", "10.0.1.34", ["Time between calls", "median 5", "Bytes in each flow", "T1071", "Only 1 host"]),
        ("exfiltration", None, ["Bytes sent, by the hour", "its busiest hour before", "4.7 GB"]),
        ("port scan", None, ["Spread over", "Ports reached", "In use for at least"]),
        ("address scan", None, ["Addresses reached in each range of 4", "10.0.7.250"]),
        ("lateral movement", None, ["Moves between hosts", "10.0.1.34 → 10.0.1.61 by RPC, SMB"]),
        ("dns tunnel", None, ["Characters in each name", "Destination timesync.example", "in the 2 days before"]),
    ],
)
def test_incident_page_draws_its_evidence(reader, kind, host, texts):
    page = reader.get(f"/incidents/{id_of(reader.path, kind, host)}")
    assert [text for text in [*texts, "What to check next"] if text not in page.text] == []
    assert re.search(r"\bC\d{16}\b", page.text)
    assert page.find(tag="rect") or page.find(tag="circle")


@pytest.mark.parametrize(
    ("days_lost", "text"),
    [([0], "does not reach back"), ([1], "does not reach back"), ([0, 1, 2], "no history of it")],
)
def test_destination_is_not_new_for_lack_of_history(analyst, days_lost, text):
    with open_store(analyst.path) as store:
        first = store.value("SELECT min(day) FROM layers")
        for day in days_lost:
            remove_layers(store, "day = ?", first + day)
    page = analyst.get(f"/incidents/{beacon_of(analyst)}")
    assert text in page.text
    assert not page.find(**{"class": "tag new"})


def test_pages_open_after_the_history_has_expired(analyst):
    with open_store(analyst.path) as store:
        remove_layers(store, "1")
    assert {analyst.get(f"/incidents/{each}").status for each in analyst.get("/").ids} == {200}
    assert "The store has no history" in analyst.get("/host", address="10.0.1.34").text


def test_incident_without_a_sample_lists_its_examples(analyst):
    plant(analyst.path, {"id": "bare", "host": "10.9.0.1"})
    flow_id = stored(analyst.path, host="10.9.0.1")[0].record["examples"][0]["flow_id"]
    assert flow_id in analyst.get("/incidents/bare").text


def test_saved_incident_stands_alone(reader):
    page = reader.get(f"/incidents/{beacon_of(reader)}/save")
    assert "Time between calls" in page.text
    assert not {"script", "a", "form", "button", "img"} & {tag["tag"] for tag in page.tags}
    assert not any(text in page.html for text in (reader.token, "localhost", "/static"))


def test_host_page_narrows_to_the_hour_of_a_bar(reader):
    page = reader.get("/host", address="10.0.1.34")
    assert all(text in page.text for text in ("lateral movement", "cdn.fontcache.example 192.0.2.77"))
    night, noon = (next(link for link in page.links if link.endswith(f"01-07T{hour}")) for hour in ("03", "12"))
    for link, is_calling in ((night, False), (noon, True)):
        peers = reader.get(link).text.partition("Whom it spoke to")[2]
        assert "updates.antivirus.example" in peers
        assert ("fontcache" in peers) == is_calling


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("hxxp://FontCache[.]example/a", "1 host, from 2026-01-07 08:59"),
        ("antivirus.example", "1 to 25 of 60"),
        ("192.0.2.90:443", "2 hosts"),
        ("[2001:DB8:0::7]", "10.0.1.25"),
        ("cache.example", "Nobody"),
        ("192.0.2", "a whole address"),
        ("", "Type or paste"),
    ],
)
def test_search_says_who_contacted_it(reader, typed, text):
    assert text in reader.get("/search", q=typed).text


def test_attackers_text_stays_text(analyst):
    plant_hostile(analyst.path)
    pages = [analyst.get("/"), analyst.post("/verdicts", id="bad1", verdict="attack", note=HOSTILE)]
    pages += [analyst.get(f"/incidents/{url}") for url in ("bad1", "bad2", "bad1/save", "bad2/save")]
    pages += [analyst.get("/host", address=HOSTILE), analyst.get("/search", name=HOSTILE)]
    pages += [analyst.get("/", view="attack", kind=HOSTILE), analyst.get("/rules/new", incident="bad1")]
    for page in pages:
        assert page.status == 200
        assert plain(HOSTILE) in page.text
        assert not page.find(id="planted")
        assert not {"\u202e", "\x1b"} & set(page.html)
        assert all(re.match(r"/(?!/)|#|$", link) for link in page.links)
    disposition = analyst.client.get("/incidents/bad1/save").headers["Content-Disposition"]
    assert re.fullmatch(r'attachment; filename="[a-z0-9-]+\.html"', disposition)


@pytest.mark.parametrize(
    ("follows", "heard", "ages", "texts"),
    [
        (True, 1, {"last_flow_came": 3}, ["Live", "All clear"]),
        (True, 1, {}, ["Waiting for the first flow"]),
        (True, 1, {"started_at": 7_200}, ["The sensor is silent", "No flow has come"]),
        (True, 1, {"last_flow_came": 7_200}, ["The sensor is silent", "came 2 h ago"]),
        (True, 600, {"last_flow_came": 600}, ["is not responding", "heard 10 min ago"]),
        (True, 600, {"ended_at": 600}, ["was stopped 10 min ago"]),
        (False, 1, {}, ["are being read"]),
        (False, 600, {"ended_at": 600}, ["Nothing left from the last run"]),
        (None, 0, {}, ["Nothing has been read yet"]),
    ],
)
def test_empty_inbox_says_how_the_detector_is(tmp_path, follows, heard, ages, texts):
    with open_store(tmp_path / "site.db", create=True) as store:
        if follows is not None:
            run, _ = runs.begin_run(store, "logs", follows, None, False)
            runs.note_status(store, run, runs.Status(**{name: time.time() - age for name, age in ages.items()}))
            store.run("UPDATE runs SET heard_at = ?", time.time() - heard)
    page = Analyst(tmp_path / "site.db").get("/")
    assert all(text in page.text for text in texts)
    assert ("All clear" in page.text) == ("All clear" in texts)


def test_failed_sensor_shows_beside_a_live_one(analyst):
    failed = runs.Status(ended_at=time.time(), failure="disk full")
    live = runs.Status(last_flow_came=time.time(), blind_spots=["no names here"], problems=["allow.txt is broken"])
    with open_store(analyst.path) as store:
        for source, status in (("east", failed), ("west", live)):
            runs.note_status(store, runs.begin_run(store, source, True, None, False)[0], status)
    assert re.search("Failed east .*disk full.* Live west .*No names here.*allow.txt is", analyst.get("/rules").text)

"""Lists of known bad servers."""

import gzip
import ipaddress

import numpy as np
import polars as pl
import pytest
from zeek_rows import START

import flowvane
from flowvane.pipeline.setup import DetectOptions, Setup, intel_of
from flowvane.schema.names import DNS
from flowvane.simulate.channels import calls, name_events

HOST, RESOLVER, BAD = "10.0.1.20", "10.0.0.2", "203.0.113.77"
ZEEK = "#fields\tindicator\tindicator_type\tmeta.source\n"


def call(server=BAD, host=HOST):
    return calls(host, [server], np.array([START]))


def failed(flows):
    return flows.with_columns(state=pl.lit("unanswered"), src_packets=1, src_bytes=60, dst_packets=0, dst_bytes=0)


@pytest.fixture
def found(write):
    def run(text, *batches):
        engine = Setup.of(DetectOptions(intel=write(text, "bad.txt")), home_net="10.0.0.0/8").engine()
        for batch in batches:
            engine.process(batch)
        return [each for each in engine.incidents() if each["kind"] == "known bad"]

    return run


@pytest.mark.parametrize(
    ("text", "server"),
    [
        (f"# a comment\n\n{BAD}\n", BAD),
        (f"\ufeff {BAD}:443 # Cobalt Strike\r\n", BAD),
        ("203[.]0[.]113[.]77", BAD),
        ("203.0.113.0/24 ; SBL123", BAD),
        ("203.0.113.70 - 203.0.113.80", BAD),
        (f'first_seen,ip,port\n"2026-01-05 10:00:00","{BAD}","443"', BAD),
        (gzip.compress(BAD.encode()), BAD),
        ("2001:DB8:0:0:0:0:0:7", "2001:db8::7"),
        ("2001:db8::/32", "2001:db8::7"),
        ("Evil.Example.", "a.b.evil.example"),
        ("*.evil.example", "a.evil.example"),
        ("0.0.0.0 evil.example", "evil.example"),
        ("||evil.example^", "evil.example"),
        ("hxxps://evil[.]example/", "evil.example"),
        (f"{ZEEK}{BAD}\tIntel::ADDR\tfeed\n", BAD),
        (f"{ZEEK}203.0.113.0/25\tIntel::SUBNET\t-\n", BAD),
        (f"{ZEEK}evil.example\tIntel::DOMAIN\tfeed\nfine.example\tIntel::FILE_NAME\tfeed\n", "evil.example"),
    ],
)
def test_each_spelling_lists_its_server_and_no_other(write, text, server):
    others = ["203.0.112.77", "2001:db9::7", "notevil.example", "evil.example.org", "fine.example", "0.0.0.0"]
    assert intel_of(write(text)).listed(pl.Series([server, *others]))["server"].to_list() == [server]


def test_nested_and_overlapping_ranges_agree_with_ipaddress(write):
    rng = np.random.default_rng(0)
    networks = [ipaddress.ip_network((int(rng.integers(2**20)), int(rng.integers(17, 33))), False) for _ in range(150)]
    addresses = [ipaddress.ip_address(int(number)) for number in rng.integers(2**20, size=1_000)]
    listed = intel_of(write("\n".join(map(str, networks)))).listed(pl.Series(map(str, addresses)))
    assert set(listed["server"]) == {str(each) for each in addresses if any(each in network for network in networks)}
    assert all(ipaddress.ip_address(a) in ipaddress.ip_network(n) for a, n in listed["server", "indicator"].rows())


def test_lines_that_name_nothing_are_counted_and_a_list_of_them_is_refused(write, caplog):
    intel_of(write(f"{BAD}\n999.1.1.1\nhttps://github.com/someone/payload.exe\n"))
    assert "no address, range or domain on 2 lines, such as line 2" in caplog.text
    for text in ("", "# nothing\n", "d41d8cd98f00b204e9800998ecf8427e\n"):
        with pytest.raises(flowvane.InputError, match="no addresses, ranges or domains"):
            intel_of(write(text))


def test_one_connection_is_enough(found):
    (incident,) = found(f"{ZEEK}203.0.113.0/24\tIntel::SUBNET\tour feed\n", call(), call("198.51.100.1"))
    assert (incident["host"], incident["severity"], incident["targets"]) == (HOST, "high", [BAD])
    assert incident["reasons"] == [f"reached {BAD} 1 time; it is listed in our feed, under 203.0.113.0/24"]
    assert found(BAD, failed(call()))[0]["score"] < incident["score"]


def test_a_look_up_blames_the_client_and_not_its_resolver(found):
    asked = name_events(call(), ["www.evil.example"], DNS, RESOLVER)
    passed_on = name_events(call(host=RESOLVER), ["www.evil.example"], DNS, "9.9.9.9")
    assert [(each["host"], each["names"]) for each in found("evil.example", asked, passed_on)] == [
        (HOST, ["www.evil.example"])
    ]


def test_listed_outsiders_matter_only_once_they_are_let_in(found):
    probes = [failed(call(HOST, host=f"198.51.100.{n}")) for n in range(30)]
    incidents = found(f"198.51.100.0/24\n{BAD}", *probes, call(HOST, host=BAD))
    assert [(each["host"], each["severity"], each["flows"]) for each in incidents] == [
        (BAD, "medium", 1),
        ("various", "low", 30),
    ]


def test_a_list_of_bogons_accuses_no_home_host(found):
    assert found("10.0.0.0/8\n224.0.0.0/3", call(RESOLVER), call("224.0.0.251"), call()) == []
    assert len(found(RESOLVER, call(RESOLVER))) == 1

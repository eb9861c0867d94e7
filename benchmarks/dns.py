"""`hunt` on real DNS tunnels, on the names of real domain generators, and on ordinary look-ups."""

import gzip
import logging
import os
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import ascii_lowercase
from unittest import mock

import numpy as np
import polars as pl
from printing import print_header, print_row
from splits import DATA

import flowvane
from flowvane.detections import registry
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.reader import Reader
from flowvane.pipeline.setup import DetectOptions, Setup
from flowvane.reputation.domains import domains_of
from flowvane.schema.incidents import Incident
from flowvane.schema.names import DNS, SEEN_IN, holds_names
from flowvane.simulate.channels import call_times
from flowvane.simulate.dns import generated_names, lookups, random_labels, tunnel_names
from flowvane.simulate.logs import zeek_name_logs

CAPTURES = Path(os.environ.get("FLOWVANE_CAPTURES", DATA.parent / "captures"))
TUNNEL, GENERATED = KINDS = ("dns tunnel", "generated domains")
HELD_BACK_TOOLS = ("dns2tcp", "symbiote")
RITAS_NAMES = 100
HOST, START, HOUR, DAY = "10.0.1.20", 1_772_532_000, 3_600, 86_400
HEX = "0123456789abcdef"
SEED = 3


def of_dns(incidents: list[Incident]) -> list[Incident]:
    return [incident for incident in incidents if incident["kind"] in KINDS]


def hunted(*batches: pl.DataFrame) -> list[Incident]:
    engine = Setup.of(DetectOptions(20), home_net="10.0.0.0/8,192.168.0.0/16").engine()
    for batch in batches:
        engine.process(batch)
    return of_dns(engine.incidents())


def lookups_of(logs: Path) -> pl.DataFrame | None:
    batches = [batch for batch in Reader([logs], ReadOptions(with_names=True)).events() if holds_names(batch)]
    return pl.concat(batches).filter(pl.col(SEEN_IN) == DNS) if batches else None


def by_rita(events: pl.DataFrame | None) -> int:
    """RITA's rule, re-implemented: the domains with a hundred different names."""
    if events is None:
        return 0
    names = events["name"].unique()
    return int((domains_of(names).drop_nulls().value_counts()["count"] >= RITAS_NAMES).sum())


def names_in(path: Path) -> list[str]:
    """Some lists are tables, with rules between the names."""
    return re.findall(r"[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,}", gzip.decompress(path.read_bytes()).decode().lower())


@cache
def ordinary_names(sort: str) -> np.ndarray:
    return np.array(names_in(CAPTURES / f"dns/ordinary-names/opendns-{sort}-domains.txt.gz"))


def real_tunnels() -> None:
    print_header("Tunnel", "Files", "Found on the client alone", "High", "RITA's rule")
    folder, results = CAPTURES / "dns", defaultdict(list)
    files = {row["file"]: row for row in pl.read_csv(folder / "tunnels.tsv", separator="\t").iter_rows(named=True)}
    for path in [*sorted(folder.glob("tunnels/*")), *sorted(folder.glob("tunnel-captures/*")), folder / "saitama-slow"]:
        part = "held back" if any(tool in path.name for tool in HELD_BACK_TOOLS) else "tuned"
        if path.name in files:
            sort = "logs of 100 queries or more" if files[path.name]["tunnel_queries"] >= 100 else "shorter logs"
        else:
            sort = "captures" if path.is_file() else path.name
        events, found = lookups_of(path), of_dns(flowvane.hunt(path).incidents)
        clients = set(events["src_ip"]) - set(events["dst_ip"])
        is_right = len(found) in (1, 2) and all(each["kind"] == TUNNEL and each["host"] in clients for each in found)
        results[f"{sort}, {part}"].append((is_right, is_right and found[0]["severity"] == "high", by_rita(events) > 0))
    for name, own in sorted(results.items()):
        print_row(name, str(len(own)), *map(str, np.sum(own, axis=0)))


def browsing(host: str, rng: np.random.Generator, start: float = START, sites: int = 400) -> pl.DataFrame:
    """A simulated day. A quarter of the sites are drawn from all domains, and a tenth of those are dead."""

    def asked(names: list[str], **how: str) -> pl.DataFrame:
        return lookups(host, names, start + rng.uniform(0, 10 * HOUR, len(names)), **how)

    def hashed(count: int, length: int, *domains: str) -> list[str]:
        return [f"{label}.{rng.choice(domains)}" for label in random_labels(count, length, rng, HEX)]

    popular, rare = rng.choice(ordinary_names("top"), 3 * sites // 4), rng.choice(ordinary_names("random"), sites // 4)
    dead, live = list(rare[: sites // 40]), [*popular, *rare[sites // 40 :]]
    typos = [name[:2] + rng.choice(list(ascii_lowercase)) + name[3:] for name in popular[: sites // 50]]
    probes = [random_labels(1, length, rng, ascii_lowercase)[0] for length in rng.integers(7, 16, 30)]
    failing = [*dead, *typos, *probes, *(f"{name}.office-simulated.com" for name in [*dead, *typos, *probes, "wpad"])]
    failing += [f"{probe}.router" for probe in probes] + [f"{n}.2.0.192.in-addr.arpa" for n in range(100)]
    pages = [
        lookups(host, hashed(12, 16, site), start + rng.uniform(0, 10 * HOUR) + rng.uniform(0, 5, 12))
        for site in rng.choice(live, sites // 20)
    ]
    parts = [
        asked([rng.choice(["", "www.", "www.", "static.", "img-cache2."]) + name for name in live * 3]),
        asked(failing, response_code="NXDOMAIN"),
        asked(hashed(300, 14, "cloudfront.net", "googlevideo.com", "fbcdn.net", "akamaihd.net")),
        asked(hashed(300, 32, "avts.mcafee.com", "reputation-simulated.com"), response_code="NXDOMAIN"),
        asked(hashed(30, 32, "avts.mcafee.com", "reputation-simulated.com"), answer="127.0.4.8"),
        asked(tunnel_names(300, ["s.sophosxl.net"], rng, 120), query_type="TXT"),
    ]
    return pl.concat([*parts, *pages])


def mail_server(rng: np.random.Generator, mails: int = 5_000) -> pl.DataFrame:
    """A simulated day, on which three in ten senders' domains do not exist."""
    seconds, senders = START + rng.uniform(0, DAY, mails), rng.choice(ordinary_names("random"), mails)
    addresses = [".".join(map(str, each)) for each in rng.integers(1, 255, (mails, 4))]
    code = pl.when(pl.Series(rng.random(mails) < 0.3)).then(pl.lit("NXDOMAIN")).otherwise(pl.lit("NOERROR"))
    parts = [
        lookups(HOST, [front + name for name in senders], seconds, query_type=sort).with_columns(response_code=code)
        for front, sort in [("", "MX"), ("", "TXT"), ("", "A"), ("mail.", "A"), ("_dmarc.", "TXT")]
    ]
    for zone in ("zen.spamhaus.org", "bl.spameatingmonkey.net", "bl.list-simulated.org"):
        for subjects in (addresses, senders):
            parts.append(lookups(HOST, [f"{each}.{zone}" for each in subjects], seconds, response_code="NXDOMAIN"))
    return pl.concat(parts)


def simulated_tunnels() -> None:
    print_header("Simulated tunnel in a simulated day", "Trials", "One incident", "High", "RITA's rule")
    one, ten = ["t.simulated.com"], [f"simulated{n}.com" for n in range(10)]
    plans = {
        "a query a minute for 2 h": (one, 2, 30, {}),
        "the same over ten domains": (ten, 2, 30, {}),
        "ten domains for a day": (ten, 24, 30, {}),
        "labels of 8 characters, 2 h": (one, 2, 8, {}),
        "no answers logged, 2 h": (one, 2, 30, {"response_code": None}),
        "every name denied, 2 h": (one, 2, 30, {"response_code": "NXDOMAIN"}),
        "dynamic DNS, 2 h": (["simulated.duckdns.org"], 2, 30, {}),
        "private suffix, 2 h": (["simulated.eu.org"], 2, 30, {}),
        "top million, 2 h": (["t.samba.org"], 2, 30, {}),
        "top million, 8 h": (["t.samba.org"], 8, 30, {}),
        "top million, long TXT queries, 2 h": (["t.samba.org"], 2, 100, {"query_type": "TXT"}),
        "top ten thousand, long TXT queries, 8 h": (["t.mozilla.org"], 8, 100, {"query_type": "TXT"}),
    }
    rng = np.random.default_rng(SEED)
    for name, (domains, hours, length, how) in plans.items():
        results = []
        for jitter in (0, 0.2, 0.5, 0.9):
            seconds = call_times(START + rng.uniform(0, 8 * HOUR), hours, 60 / (1 - jitter / 2), jitter, rng)
            events = lookups(HOST, tunnel_names(len(seconds), domains, rng, length), seconds, **how)
            severities = [each["severity"] for each in hunted(browsing(HOST, rng), events) if each["kind"] == TUNNEL]
            results.append((len(severities) == 1, severities == ["high"], by_rita(events) > 0))
        print_row(name, str(len(results)), *map(str, np.sum(results, axis=0)))


def families() -> Iterator[tuple[str, str, list[str]]]:
    """Every second one was held back from tuning. Each comes with its first 50 names, or all that there are."""
    names = defaultdict(list)
    for path in sorted((CAPTURES / "dns/generated-names").iterdir()):
        names[path.name.partition("__")[0]] += names_in(path)
    for index, family in enumerate(sorted(names)):
        yield family, "held back" if index % 2 else "tuned", names[family][:50]


def generated_domains(parts: tuple[str, ...] = ("tuned", "held back")) -> None:
    print_header("50 look-ups, 47 failing", "Families", "Found", "Of", "Missed, with their numbers of names")
    rng, real = np.random.default_rng(SEED), lookups_of(CAPTURES / "benign/pc-2023")
    real = real.with_columns(
        pl.col("time") + (pl.from_epoch(pl.lit(START)).dt.replace_time_zone("UTC") - pl.min("time"))
    )
    days = {"alone": lambda: [], "in a real PC's day": lambda: [real.with_columns(src_ip=pl.lit(HOST))]}
    days["in a simulated day"] = lambda: [browsing(HOST, rng)]
    code = pl.when(pl.int_range(50) % 17 == 9).then(pl.lit("NOERROR")).otherwise(pl.lit("NXDOMAIN"))
    for day_name, day in days.items():
        for pace, seconds in {"in 5 min": 300, "over 12 h": 12 * HOUR}.items():
            for part in parts:
                own, missed = [(family, names) for family, its_part, names in families() if its_part == part], []
                for family, names in own:
                    times = START + rng.uniform(0, 8 * HOUR) + np.sort(rng.uniform(0, seconds, 50))
                    found = hunted(*day(), lookups(HOST, names, times).with_columns(response_code=code))
                    if [each["kind"] for each in found] != [GENERATED]:
                        missed.append(f"{family} ({len(set(names))})")
                print_row(f"{pace}, {day_name}", part, str(len(own) - len(missed)), str(len(own)), ", ".join(missed))


def other_traffic() -> None:
    print_header("Other traffic", "Look-ups", "DNS tunnel", "Generated domains", "RITA's rule")

    def row(name: str, events: pl.DataFrame | None, found: list[Incident]) -> None:
        kinds = Counter(incident["kind"] for incident in found)
        counts = [0 if events is None else events.height, *(kinds[kind] for kind in KINDS), by_rita(events)]
        print_row(name, *(f"{count:,}" for count in counts))
        for incident in found:
            print(incident["host"], incident["score"], *incident["reasons"], file=sys.stderr)

    for folder in [CAPTURES / "dns/simda", *sorted(CAPTURES.glob("benign/*/")), *sorted(CAPTURES.glob("c2/*/"))]:
        row(f"{folder.parent.name}/{folder.name}", lookups_of(folder), of_dns(flowvane.hunt(folder).incidents))
    rng = np.random.default_rng(SEED)
    office = pl.concat(browsing(f"10.0.1.{n}", rng) for n in range(200))
    simulated = {
        "an office of 200": office,
        "the same, seen only behind its resolver": office.with_columns(src_ip=pl.lit(HOST), dst_ip=pl.lit("9.9.9.9")),
        "the same, with every answer SERVFAIL": office.with_columns(response_code=pl.lit("SERVFAIL"), answers=None),
        "a month of one PC": pl.concat(browsing(HOST, rng, START + day * DAY) for day in range(30)),
        "a month of a busy PC": pl.concat(browsing(HOST, rng, START + day * DAY, 2_000) for day in range(30)),
        "a mail server": mail_server(rng),
    }
    for name, events in simulated.items():
        row(f"simulated: {name}", events, hunted(events.cast(office.schema)))


def large_network(hosts: int = 10_000, days: int = 30) -> None:
    """It overfills both tables. The attacks are slow, and long past at the end."""
    print_header("A simulated month", "Look-ups", "Planted", "Found", "False")
    rng, count = np.random.default_rng(SEED), 15 * hosts
    addresses = pl.Series([f"10.1.{n // 250}.{n % 250}" for n in range(hosts)])
    engine = Setup.of(DetectOptions(20), home_net="10.0.0.0/8").engine()
    for start in START + DAY * np.arange(days):
        fronts = rng.choice(["", "www.", "img-cache2.", *(f"{label}." for label in random_labels(2, 16, rng))], count)
        names = np.char.add(fronts, rng.choice(ordinary_names("random"), count))
        code = pl.when(pl.Series(rng.random(count) < 0.2)).then(pl.lit("NXDOMAIN")).otherwise(pl.lit("NOERROR"))
        events = lookups(HOST, names, start + rng.uniform(0, 10 * HOUR, count))
        engine.process(
            events.with_columns(src_ip=addresses.gather(rng.integers(hosts, size=count)), response_code=code)
        )
        if start == START + 2 * DAY:
            seconds = call_times(start, 3, 60, 0.2, rng)
            engine.process(lookups(HOST, tunnel_names(len(seconds), ["t.simulated.com"], rng), seconds))
            engine.process(lookups(HOST, generated_names(50, rng), seconds[::3], response_code="NXDOMAIN"))
    is_planted = Counter(incident["host"] == HOST for incident in of_dns(engine.incidents()))
    print_row(f"{hosts:,} hosts", f"{engine.names:,}", "2", str(is_planted[True]), str(is_planted[False]))


def seconds_to_hunt(events: pl.DataFrame) -> list[float]:
    """Of CPU time, without the two detections and with them."""
    others, taken = [detection for detection in registry.DETECTIONS if detection.name not in KINDS], []
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "dns.log").write_text(zeek_name_logs(events.sort("time"))["dns.log"])
        for detections in [others, registry.DETECTIONS] * 2:
            with mock.patch.object(registry, "DETECTIONS", detections):
                start = time.process_time()
                flowvane.hunt(scratch)
                taken.append(time.process_time() - start)
    return [min(taken[0::2]), min(taken[1::2])]


def cost() -> None:
    print_header("A DNS log alone", "Look-ups", "CPU time of hunt without the two", "With them")
    rng, hosts = np.random.default_rng(SEED), [f"10.0.{1 + n // 250}.{n % 250}" for n in range(750)]
    office = lookups_of(CAPTURES / "benign/m57")
    logs = {
        "m57, copied to 500 hosts": pl.concat(office.with_columns(src_ip=pl.lit(host)) for host in hosts[:500]),
        "750 simulated days, rich in names that come once": pl.concat(browsing(host, rng) for host in hosts),
    }
    for name, events in logs.items():
        print_row(name, f"{events.height:,}", *(f"{seconds:.1f} s" for seconds in seconds_to_hunt(events)))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for table in (real_tunnels, simulated_tunnels, generated_domains, other_traffic, large_network, cost):
        table()
        print()

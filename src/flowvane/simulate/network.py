"""A small office's day, and attacks on it. Outside addresses come from the ranges kept for documentation."""

import numpy as np
import polars as pl

from flowvane.simulate.flows import Traffic, make_flows

DAY = 86_400
FIRST_MIDNIGHT = 1_767_571_200  # 5 January 2026, UTC

WORKSTATIONS = np.array([f"10.0.1.{host}" for host in range(10, 70)])
RESOLVER, FILE_SERVER, WEB_SERVER, BUILD_SERVER = (np.array([f"10.0.0.{host}"]) for host in (2, 5, 8, 9))
SITES = np.array([f"203.0.113.{host}" for host in range(1, 250)])
VISITORS = np.array([f"198.51.100.{host}" for host in range(1, 250)])
ATTACKERS = {"scan": "10.0.1.23", "flood": "192.0.2.66", "password guessing": "10.0.1.41", "exfiltration": "10.0.1.57"}

# Each with its share of the flows, its sources and its destinations.
_EVERYDAY = (
    (0.40, WORKSTATIONS, SITES, Traffic(443, "ssl", 3, 1_800, 14_000, 1.3)),
    (0.04, WORKSTATIONS, SITES, Traffic(80, "http", 0.6, 450, 3_000)),
    (0.31, WORKSTATIONS, RESOLVER, Traffic(53, "dns", 0.02, 38, 110, 0.35, "udp")),
    (0.02, WORKSTATIONS, SITES[:3], Traffic(123, "ntp", 0.03, 48, 48, 0.0, "udp")),
    (0.07, WORKSTATIONS, FILE_SERVER, Traffic(445, "smb", 12, 9_000, 40_000, 1.5)),
    (0.03, WORKSTATIONS, SITES[3:5], Traffic(993, "ssl", 40, 2_500, 20_000)),
    (0.01, WORKSTATIONS[:12], BUILD_SERVER, Traffic(22, "ssh", 60, 7_000, 30_000, 1.4)),
    (0.12, VISITORS, WEB_SERVER, Traffic(443, "ssl", 1.5, 1_200, 22_000, 1.1)),
)
# Each with its flows, its seconds and its target.
_ATTACKS = {
    "scan": (2_000, 50, FILE_SERVER, Traffic(None, None, 0.01, 1, 1, unanswered=0.3, refused=0.697)),
    "flood": (3_000, 40, WEB_SERVER, Traffic(443, None, 0.05, 1, 1, 0.3, unanswered=0.97)),
    "password guessing": (400, 900, BUILD_SERVER, Traffic(22, "ssh", 2.5, 1_300, 1_900, 0.15)),
    "exfiltration": (20, 1_800, np.array(["192.0.2.200"]), Traffic(443, "ssl", 80, 9e7, 4_000, 0.4)),
}


def simulate(flows: int = 50_000, day: int = 0, seed: int = 0, attacks: bool = True) -> pl.DataFrame:
    """About `flows` benign flows of one day and, if asked, one attack of each kind, labelled and in time order."""
    rng = np.random.default_rng([seed, day])
    midnight = FIRST_MIDNIGHT + day * DAY
    parts = []
    for share, sources, destinations, kind in _EVERYDAY:
        count = round(share * flows)
        seconds = np.where(rng.random(count) < 0.7, rng.normal(0.55, 0.12, count) % 1, rng.random(count)) * DAY
        parts.append(make_flows(kind, "normal", midnight + seconds, sources, destinations, rng))
    if attacks:
        parts += [attack(name, midnight + rng.uniform(0.3, 0.9) * DAY, rng) for name in _ATTACKS]
    return pl.concat(parts).sort("time")


def attack(name: str, start: float, rng: np.random.Generator) -> pl.DataFrame:
    count, seconds, target, kind = _ATTACKS[name]
    ports = None if kind.port else rng.permutation(count) + 1
    times = start + np.sort(rng.uniform(0, seconds, count))
    return make_flows(kind, name, times, np.array([ATTACKERS[name]]), target, rng, ports)

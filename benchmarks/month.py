"""A simulated month in the office, after its training days: harmless events that recur, some that do not, and attacks.

The office has no weekends, so a week is seven working days.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import scenarios
from numpy.random import Generator
from office import BACKUP_SERVICE, TEST_DAYS, Office, midnight, write_logs
from scenarios import ATTACKS, MIDNIGHT, Attack, Cast

from flowvane.schema.names import DNS, SEEN_IN
from flowvane.simulate import intrusion, routine, windows
from flowvane.simulate.channels import call_times
from flowvane.simulate.events import (
    HOUR,
    MINUTE,
    Events,
    at_random,
    connect,
    failing,
    forward,
    named,
    names_of,
    on_schedule,
    ping,
    public_addresses,
    reset,
)
from flowvane.simulate.flows import Traffic
from flowvane.simulate.routine import BUILD_SERVER, FILE_SERVER, LINUX_SERVERS, NAS, PRINTER, WINDOWS_SERVERS

WEEKS = [range(start, start + 7) for start in range(1, 29, 7)]
"""The days of the month count from 1."""
SCANNER = "10.0.0.13"

_CHECK_IN = Traffic(443, "ssl", seconds=0.4, sent=1_100, received=4_300, spread=0.05)
_SESSION = Traffic(443, "ssl", seconds=8.5 * HOUR, sent=350_000, received=900_000, spread=0.08)
_BANNER = Traffic(0, None, seconds=1.5, sent=300, received=900, spread=0.8)
_SCANNED_PORTS = 300
_AWAY = 0.06


class Program(NamedTuple):
    """Little-known software that calls home, and reaches more PCs as the month goes on."""

    traffic: Traffic
    period: float | None
    """None for one connection that lasts the working day."""
    name: str | None
    """With a place for its domain."""
    first_day: int
    first_pcs: int
    pcs_per_week: int
    jitter: float = 0.01
    servers: int = 1
    moves_every: int = 1_000
    """After so many days its servers have other addresses, as they do in a cloud."""
    hours: float = 9


PROGRAMS = {
    "updater": Program(_CHECK_IN, 10 * MINUTE, "update.{}", 1, 1, 2, hours=15),
    "telemetry": Program(
        replace(_CHECK_IN, sent=5_200, spread=0.4), 5 * MINUTE, "events.{}", 3, 2, 2, 0.3, servers=3, moves_every=2
    ),
    "inventory": Program(replace(_CHECK_IN, port=8_443, sent=2_400), MINUTE, None, 2, 1, 2),
    "licence": Program(Traffic(80, "http", 0.2, 420, 310, spread=0.02), 15 * MINUTE, None, 9, 1, 1, moves_every=8),
    "remote-support": Program(Traffic(8_041, None, 0.3, 260, 180, spread=0.03), 2 * MINUTE, None, 12, 2, 1, servers=2),
    "printer-driver": Program(_CHECK_IN, 30 * MINUTE, "status.{}", 24, 2, 4),
    "chat": Program(_SESSION, None, "ws.{}", 2, 2, 2, servers=4, moves_every=5),
    "softphone": Program(replace(_SESSION, port=5_061, received=400_000), None, None, 8, 1, 1),
}


class Month:
    """Events are drawn for the first test day, as `scenarios.py` does it, and then moved to their own."""

    def __init__(self, office: Office) -> None:
        self.office = office

    def logs(self, day: int) -> Path:
        """The day's folder, which is built if it is not there."""
        folder = self.office.folder / f"month-{day}"
        if not folder.exists():
            attacks = [frame for name in attacks_on(day) for frame in self.attack(name, day)]
            write_logs(self._harmless(day) + attacks, folder)
        return folder

    def attack(self, name: str, day: int) -> Events:
        return _moved(_ATTACKS[name].events(self._cast(name, day)), day)

    def _cast(self, name: str, day: int) -> Cast:
        return Cast(self.office, f"{name} on day {day}")

    def _harmless(self, day: int) -> Events:
        added = [frame for name in PROGRAMS for frame in _program(name, self._cast(name, day), day)]
        for name, (days, events) in _HARMLESS.items():
            if day in days:
                added += events(self._cast(name, day))
        rng, number = self._cast("the rest", day).rng, TEST_DAYS[0] + day - 1
        asked = names_of(added).filter(pl.col(SEEN_IN) == DNS, ~pl.col("name").str.ends_with(routine.LOCAL_DOMAIN))
        events = self.office.events(number) + _moved(added + forward(asked, rng), day)
        start = midnight(number) + rng.uniform(9, 16) * HOUR
        if day in _INTERNET_OUTAGES:
            return routine.internet_outage(events, start, 10 * MINUTE, rng)
        if day in _SERVER_OUTAGES:
            return routine.server_outage(events, FILE_SERVER, start, 10 * MINUTE, rng)
        return events


def _moved(events: Events, day: int) -> Events:
    return [frame.with_columns(pl.col("time") + pl.duration(days=day - 1)) for frame in events]


def _lasting(c: Cast, name: str) -> Cast:
    """The hosts and names that stay the same all month."""
    return Cast(c.office, name)


def _program(name: str, c: Cast, day: int) -> Events:
    program, own = PROGRAMS[name], _lasting(c, name)
    if day < program.first_day:
        return []
    count = program.first_pcs + (day - program.first_day) * program.pcs_per_week // 7
    servers = _pool(own.stranger, program.servers, _lasting(c, f"{name} {day // program.moves_every}").rng)
    events = []
    for pc in [own.host, *own.others][:count]:
        if c.rng.random() > _AWAY:
            events += _calls(program, pc, c.rng.permutation(servers), own.domains[0], c.rng)
    return events


def _pool(address: str, count: int, rng: Generator) -> list[str]:
    """Addresses in the same /16."""
    return [".".join([*address.split(".")[:2], *map(str, rng.integers(1, 255, 2))]) for _ in range(count)]


def _calls(program: Program, pc: str, servers: Sequence[str], domain: str, rng: Generator) -> Events:
    start = MIDNIGHT + min(rng.normal(8.3, 0.5), 24 - program.hours) * HOUR
    seconds = call_times(start, program.hours, program.period, program.jitter, rng) if program.period else start
    flows = connect(program.traffic, seconds, pc, servers, rng)
    return named(flows, program.name.format(domain), rng) if program.name else [flows]


def _reputation_look_ups(c: Cast) -> Events:
    """A virus scanner asks about each new file's hash over DNS."""
    own, hashes = _lasting(c, "virus scanner"), intrusion.Tunnel("0123456789abcdef", (32, 32), ("TXT",))
    events = []
    for pc in own.others[:4]:
        seconds = at_random(MIDNIGHT + 8 * HOUR, 9 * HOUR, round(c.rng.lognormal(5.3, 0.6)), c.rng)
        events += intrusion.dns_tunnel(hashes, pc, [f"hash.{own.domains[0]}"], seconds, c.rng)
    return events


def _vulnerability_scan(c: Cast) -> Events:
    """It pings two subnets, tries the ports of the hosts that answer, tries default passwords, and logs in to look."""
    rng, start = c.rng, MIDNIGHT + 11 * HOUR
    pcs = [pc for pc in c.office.pcs if rng.random() > _AWAY]
    alive = [*WINDOWS_SERVERS, *LINUX_SERVERS, PRINTER, *pcs]
    addresses = [f"10.0.{subnet}.{host}" for subnet in (0, 1) for host in range(1, 255)]
    absent = [address for address in addresses if address not in (*alive, SCANNER)]
    events = [
        ping(at_random(start, MINUTE, len(alive), rng), SCANNER, alive, rng),
        ping(at_random(start, MINUTE, len(absent), rng), SCANNER, absent, rng, unanswered=1),
    ]
    for number, target in enumerate(rng.permutation(alive).tolist()):
        begins, is_linux = start + (2 + 2 * number) * MINUTE, target in LINUX_SERVERS
        probes = at_random(begins, 40, _SCANNED_PORTS, rng)
        events += intrusion.port_scan(SCANNER, target, probes, rng, refused=0 if target in pcs else 0.99)
        for port in (80, 9_100) if target == PRINTER else (22, 443) if is_linux else (135, 445, 3_389):
            events.append(
                connect(replace(_BANNER, port=port), at_random(begins + 40, 90, 4, rng), SCANNER, target, rng)
            )
        if is_linux:
            events += intrusion.guessing(
                intrusion.SSH_GUESS, SCANNER, [target], at_random(begins + 60, 120, 40, rng), rng
            )
        elif target != PRINTER:
            events += windows.remote_service(begins + 2 * MINUTE, SCANNER, target, rng, file_bytes=90_000)
    return events


def _scripted_administration(c: Cast) -> Events:
    """The administrator runs a script on a few PCs, and on other ones the next time."""
    targets = c.others[: c.rng.integers(3, 7)]
    return intrusion.fan_out(c.office.administrator, targets, c.start, 30, c.rng, windows.remote_shell)


def _new_backup(c: Cast) -> Events:
    """The build server's artefacts go to a small storage provider each night."""
    own, size = _lasting(c, "new backup"), 1.5e9 * c.rng.lognormal(0, 0.35)
    seconds = MIDNIGHT + 3 * HOUR + 30 * np.arange(round(size / 5e7))
    server = c.rng.choice(_pool(own.stranger, 3, own.rng))
    return intrusion.exfiltration(BUILD_SERVER, server, seconds, size, c.rng, f"s3.{own.domains[0]}")


def _stale_drive(owner: str) -> Callable[[Cast], Events]:
    """A mapped drive keeps trying a password that has been changed, until somebody notices."""

    def events(c: Cast) -> Events:
        seconds = on_schedule(MIDNIGHT + 8 * HOUR, 9 * HOUR, MINUTE, c.rng)
        return [reset(connect(intrusion.SMB_GUESS, seconds, _lasting(c, owner).host, NAS, c.rng))]

    return events


def _retired_server(c: Cast) -> Events:
    """A few PCs still look for a server that has been switched off."""
    retry = failing(replace(_CHECK_IN, port=1_433))
    return [
        connect(retry, on_schedule(MIDNIGHT + 8 * HOUR, 9 * HOUR, 30, c.rng), pc, "10.0.0.30", c.rng)
        for pc in _lasting(c, "retired server").others[:3]
    ]


def _trial(c: Cast) -> Events:
    """Somebody tries a program for a day."""
    return _calls(PROGRAMS["updater"]._replace(period=3 * MINUTE, hours=7), c.host, [c.stranger], c.domains[0], c.rng)


def _own_port_scan(c: Cast) -> Events:
    """A developer looks for the port of a service."""
    return intrusion.port_scan(c.office.developers[0], BUILD_SERVER, c.burst(1_000, 5), c.rng)


def _from_day(first: int, every: int = 1) -> range:
    return range(first, WEEKS[-1].stop, every)


_HARMLESS: dict[str, tuple[Sequence[int], Callable[[Cast], Events]]] = {
    "nightly-backup": (_from_day(1), lambda c: routine.nightly_backup(*BACKUP_SERVICE, MIDNIGHT, c.rng)),
    "new-backup": (_from_day(6), _new_backup),
    "vulnerability-scan": (_from_day(2, every=7), _vulnerability_scan),
    "patch-day": (_from_day(4, every=7), scenarios.patch_day),
    "scripted-administration": ([3, 6, 10, 15, 19, 22, 26], _scripted_administration),
    "video-calls": (_from_day(1, every=3), scenarios.video_calls),
    "reputation-look-ups": (_from_day(11), _reputation_look_ups),
    "stale-drive": (range(5, 14), _stale_drive("first stale drive")),
    "another-stale-drive": (range(20, 27), _stale_drive("second stale drive")),
    "retired-server": (_from_day(16), _retired_server),
    # These do not come back, or not with the same hosts and servers.
    "new-laptop": ([10], scenarios.new_laptop),
    "trial": ([5, 17, 25], _trial),
    "files-for-a-print-shop": ([7, 27], scenarios.upload(1.2e9, 3, 0.3, "upload.{}").events),
    "own-port-scan": ([13], _own_port_scan),
}
_INTERNET_OUTAGES, _SERVER_OUTAGES = [12], [23]


def _beacon_beside(name: str) -> Attack:
    """On the program's first PC, at its pace, on its port and with its sizes, but to another server."""
    program = PROGRAMS[name]

    def events(c: Cast) -> Events:
        return _calls(program, _lasting(c, name).host, public_addresses(1, c.rng), c.domains[0], c.rng)

    return Attack("beacon" if program.period else "long connection", events)


def _upload_from(server: str) -> Attack:
    """At night and in parts, as its backup does."""

    def events(c: Cast) -> Events:
        seconds = MIDNIGHT + 4 * HOUR + 30 * np.arange(40)
        return intrusion.exfiltration(server, c.stranger, seconds, 2e9, c.rng, f"s3.{c.domains[0]}")

    return Attack("exfiltration", events)


def _by(host: Callable[[Cast], str], name: str) -> Attack:
    """One of the usual attacks, from a host that has had benign verdicts."""

    def events(c: Cast) -> Events:
        c.host = host(c)
        c.others = [other for other in c.others if other != c.host]
        return ATTACKS[name].events(c)

    return ATTACKS[name]._replace(events=events)


_ATTACKS = ATTACKS | {
    "beacon-beside-the-updater": _beacon_beside("updater"),
    "beacon-beside-the-inventory": _beacon_beside("inventory"),
    "session-beside-the-softphone": _beacon_beside("softphone"),
    "upload-from-the-backup-host": _upload_from(BUILD_SERVER),
    "psexec-from-the-administrator": _by(lambda c: c.office.administrator, "lateral-psexec-to-six"),
    "tunnel-beside-the-virus-scanner": _by(lambda c: _lasting(c, "virus scanner").others[0], "tunnel-query-a-minute"),
    "spray-beside-the-stale-drive": _by(lambda c: _lasting(c, "second stale drive").host, "spray-smb-fast"),
    "upload-from-the-scanner": _upload_from(SCANNER),
}
_SCHEDULE = {
    3: ["beacon-every-minute"],
    5: ["guess-ssh-on-2222"],
    7: ["lateral-rdp-chain"],
    9: ["upload-5gb-named"],
    11: ["tunnel-fast"],
    13: ["spray-kerberos-fast"],
    14: ["beacon-half-hourly-named"],
    16: ["address-scan-one-day"],
    18: ["lateral-psexec-to-six"],
    19: ["generated-letters-fast"],
    21: ["upload-300mb-over-a-day"],
    22: ["beacon-beside-the-updater", "spray-ssh-fast"],
    23: ["port-scan-one-day", "upload-from-the-backup-host"],
    24: ["psexec-from-the-administrator", "session-beside-the-softphone"],
    25: ["spray-beside-the-stale-drive", "lateral-winrm-chain"],
    26: ["beacon-beside-the-inventory", "upload-from-the-scanner"],
    27: ["tunnel-beside-the-virus-scanner", "address-scan-one-day"],
    28: ["beacon-every-minute", "upload-2gb-to-cloud-store"],
}


def attacks_on(day: int) -> dict[str, str]:
    """The kind of each, by its name."""
    return {name: _ATTACKS[name].kind for name in _SCHEDULE.get(day, ())}

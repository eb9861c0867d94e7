"""What verdicts say of other incidents.

A service that is benign on one host is so on all. Anything else is benign only as that host's habit: the same servers
and ports again, and not much worse. So no verdict makes a host as such trusted.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from ipaddress import ip_network

import polars as pl

from flowvane.reputation.domains import KNOWN, POPULAR, standing_of
from flowvane.schema.verdicts import Footprint, Server, Verdict

_MUCH_WORSE = 1.5  # Nearly three times the count.
_SWEEP = 20  # With more servers it meets others each time, in the same subnets, and likewise with ports.
_MOST_SERVERS_OF_A_CROWD = 3
_MOST_SUBJECTS = 1_000


def subjects_of(footprint: Footprint) -> list[str]:
    """By these a verdict is found again: the destinations of a service, or else the hosts."""
    subjects = (server.destination for server in footprint.servers) if footprint.is_of_service else footprint.hosts
    return list(dict.fromkeys(subjects))[:_MOST_SUBJECTS]


@dataclass(frozen=True, eq=False)
class Lessons:
    subjects: Collection[str] = ()
    """Those that have a verdict."""
    verdicts_on: Callable[[str], Sequence[Verdict]] = lambda subject: ()
    """The latest first."""

    def benign_like(self, footprint: Footprint, score: float) -> Verdict | None:
        """A verdict by which this is benign, if all of it is."""
        if footprint.is_of_service:
            found = (self._of_service(server, footprint) for server in footprint.servers)
        else:
            found = (self._of_habit(host, footprint, score) for host in footprint.hosts)
        first = next(found, None)
        return first if first and all(found) else None

    def attack_like(self, footprint: Footprint) -> Verdict | None:
        """A verdict that another host's use of this little-known service was an attack."""
        if not footprint.is_of_service or not footprint.servers:
            return None
        server = footprint.servers[0]
        attacks = [
            verdict
            for verdict in self._on(server.destination, footprint)
            if verdict.judgement == "attack" and verdict.footprint.servers[0].destination == server.destination
        ]
        if not attacks or any(footprint.hosts[0] in verdict.footprint.hosts for verdict in attacks):
            return None
        is_well_known = server.domain and standing_of(pl.Series([server.domain])).item() in (POPULAR, KNOWN)
        return None if is_well_known else attacks[0]

    def _on(self, subject: str, footprint: Footprint) -> list[Verdict]:
        return [verdict for verdict in self.verdicts_on(subject) if verdict.footprint.topic == footprint.topic]

    def _of_service(self, server: Server, footprint: Footprint) -> Verdict | None:
        verdicts = self._on(server.destination, footprint)
        if not verdicts or any(verdict.judgement == "attack" for verdict in verdicts):
            return None
        # An address may be rented by anybody, and so is known only with its port.
        ports = {port for verdict in verdicts for port in verdict.footprint.ports}
        return verdicts[0] if server.domain or ports.issuperset(footprint.ports) else None

    def _of_habit(self, host: str, footprint: Footprint, score: float) -> Verdict | None:
        verdicts, destinations = self._on(host, footprint), _destinations(footprint)
        for attack in (each.footprint for each in verdicts if each.judgement == "attack"):
            if _destinations(attack) & destinations and not set(attack.ports).isdisjoint(footprint.ports):
                return None
        alike = [
            verdict
            for verdict in verdicts
            if verdict.judgement == "benign"
            and score <= verdict.score + _MUCH_WORSE
            and _is_of(host, verdict.footprint)
            and _has_ports_of(footprint, verdict.footprint)
        ]
        new = destinations.difference(*(_destinations(verdict.footprint) for verdict in alike))
        if len(destinations) > _SWEEP:
            swept = (each.footprint for each in alike if len(each.footprint.servers) > _SWEEP)
            new = set(map(_subnet, new)).difference(*(map(_subnet, _destinations(each)) for each in swept))
        return alike[0] if alike and not new else None


def _destinations(footprint: Footprint) -> set[str]:
    return {server.destination for server in footprint.servers}


def _is_of(host: str, footprint: Footprint) -> bool:
    """Among many hosts and many servers, nothing says that this host reached all of those."""
    return host == footprint.hosts[0] or len(_destinations(footprint)) <= _MOST_SERVERS_OF_A_CROWD


def _has_ports_of(footprint: Footprint, judged: Footprint) -> bool:
    return set(footprint.ports) <= set(judged.ports) or min(len(footprint.ports), len(judged.ports)) > _SWEEP


def _subnet(destination: str) -> str:
    try:
        return str(ip_network((destination, 64 if ":" in destination else 24), strict=False))
    except ValueError:
        return destination

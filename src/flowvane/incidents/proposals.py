"""The narrowest allow rule for an incident."""

import ipaddress
from collections.abc import Sequence
from itertools import takewhile

from flowvane.incidents.allow import DOMAIN
from flowvane.schema.columns import key
from flowvane.schema.verdicts import Footprint, Server

_MOST_LISTED = 8
_SHORTEST_PREFIX = {4: 16, 6: 48}


def narrowest_rule(kind: str, footprint: Footprint) -> str:
    """It covers the whole incident, and so leaves out a part that is too scattered to be named."""
    words = [kind if kind.replace("-", "").replace(" ", "").isalnum() else key(kind)]
    if hosts := _networks(footprint.hosts):
        words += ["from", *hosts]
    if servers := _servers(footprint):
        words += ["to", *servers]
    ports = sorted(set(footprint.ports))
    if any(ports):
        words += ["port", *(map(str, ports) if len(ports) <= _MOST_LISTED else [f"{ports[0]}-{ports[-1]}"])]
    return " ".join(words)


def _servers(footprint: Footprint) -> list[str]:
    # Others choose the names, and one with a space in it would add to the rule.
    named = [each for each in footprint.servers if each.name and DOMAIN.fullmatch(each.name)]
    names = _names(named)
    if len(names) > _MOST_LISTED:
        return [] if footprint.is_indirect else _networks([each.peer for each in footprint.servers])
    nameless = [each.peer for each in set(footprint.servers).difference(named)]
    networks = _networks(nameless)
    return names + networks if networks or not nameless else []


def _names(servers: Sequence[Server]) -> list[str]:
    """For each domain, the longest name that all of its names are under."""
    by_domain: dict[str | None, list[list[str]]] = {}
    for server in servers:
        assert server.name
        by_domain.setdefault(server.domain or server.name, []).append(server.name.split(".")[::-1])
    return [".".join(reversed(_shared_start(names))) for names in by_domain.values()]


def _shared_start(names: list[list[str]]) -> list[str]:
    return [labels[0] for labels in takewhile(lambda labels: len(set(labels)) == 1, zip(*names, strict=False))]


def _networks(texts: Sequence[str]) -> list[str]:
    """The addresses if they are few, or the smallest network that holds them if it is not large, or nothing."""
    try:
        addresses = sorted({ipaddress.ip_address(text.partition("%")[0]) for text in texts}, key=int)
    except ValueError:
        return []
    if len(addresses) <= _MOST_LISTED:
        return list(map(str, addresses))
    first, last = addresses[0], addresses[-1]
    prefix = first.max_prefixlen - (int(first) ^ int(last)).bit_length()
    if first.version != last.version or prefix < _SHORTEST_PREFIX[first.version]:
        return []
    return [str(ipaddress.ip_network((first, prefix), strict=False))]

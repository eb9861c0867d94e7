"""The allow-list: what an analyst has looked at and accepted."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from flowvane.addresses import AddressSet, Network, parse_network
from flowvane.errors import FlowvaneError, listed
from flowvane.schema.columns import key
from flowvane.schema.protocols import HIGHEST_PORT
from flowvane.schema.verdicts import Footprint

_HOST_WORDS = {"host", "from", "src"}
_TARGET_WORDS = {"to", "dst", "target"}
_FILLER_WORDS = {"net", "network", "domain", "port", "ports", "kind"}
# A colon is punctuation after a word such as 'port:', but not after a hex digit, where it is part of an address.
_PUNCTUATION = re.compile(r"[=,;\"']|(?<=[g-z]):")
_PORT_RANGE = re.compile(r"(\d{1,5})(?:-(\d{1,5}))?")
DOMAIN = re.compile(r"(?:\*?\.)?((?:[\w-]+\.)+[a-z][a-z0-9-]+)\.?")
_MOST_KINDS_SHOWN = 20

ENDS = {
    "hosts": pl.List(pl.String),
    "servers": pl.List(pl.Struct({"peer": pl.String, "name": pl.String})),
    "ports": pl.List(pl.Int64),
}
"""Of whole incidents."""


@dataclass
class AllowRule:
    """Matches what meets all of its conditions, each by any of its values."""

    hosts: list[Network] = field(default_factory=list)
    targets: list[Network] = field(default_factory=list)
    ports: list[tuple[int, int]] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)

    def matches(self, findings: pl.DataFrame) -> np.ndarray:
        met = (
            findings["kind"].is_in(self.kinds).to_numpy(writable=True) if self.kinds else np.ones(findings.height, bool)
        )
        if self.hosts and met.any():
            met &= AddressSet(self.hosts).contains(findings["host"])
        if (self.targets or self.domains) and met.any():
            met &= AddressSet(self.targets).contains(findings["peer"]) | self._is_in_domains(findings)
        if self.ports and met.any():
            met &= np.any([findings["port"].is_between(low, high).to_numpy() for low, high in self.ports], axis=0)
        return met

    @property
    def ends(self) -> dict[str, pl.List]:
        """Those of ENDS that it looks at."""
        given = {"hosts": self.hosts, "servers": self.targets or self.domains, "ports": self.ports}
        return {name: dtype for name, dtype in ENDS.items() if given[name]}

    def covers(self, incidents: pl.DataFrame) -> np.ndarray:
        """Whether it matches all of each, by its `kind` and its ENDS."""
        met = AllowRule(kinds=self.kinds).matches(incidents)
        server = pl.col("servers").struct
        parts = [
            (AllowRule(hosts=self.hosts), "hosts", {"host": pl.col("hosts")}),
            (AllowRule(ports=self.ports), "ports", {"port": pl.col("ports").fill_null(0)}),
            (
                AllowRule(targets=self.targets, domains=self.domains),
                "servers",
                {"peer": server["peer"], "trusted_name": server["name"]},
            ),
        ]
        for part, column, as_finding in parts:
            if column in self.ends and met.any():
                ends = (
                    incidents.select(column).with_row_index().filter(met).explode(column).select("index", **as_finding)
                )
                met[ends["index"].to_numpy()[~part.matches(ends)]] = False
        return met

    def _is_in_domains(self, findings: pl.DataFrame) -> np.ndarray:
        """A name that a host only claims is no reason to trust it."""
        if "trusted_name" not in findings.columns or not self.domains:
            return np.zeros(findings.height, bool)
        pattern = rf"(?:^|\.)(?:{'|'.join(map(pl.escape_regex, self.domains))})$"
        return findings["trusted_name"].str.contains(pattern).fill_null(False).to_numpy()


def allowed(findings: pl.DataFrame, rules: Iterable[AllowRule]) -> np.ndarray:
    covered = np.zeros(findings.height, bool)
    for rule in rules if findings.height else ():
        covered |= rule.matches(findings)
    return covered


def wholly_allowed(
    kinds: list[str], footprints: Sequence[Footprint], rules: Mapping[int, AllowRule]
) -> list[int | None]:
    """For each incident, the key of the first rule that covers it."""
    found: list[int | None] = [None] * len(kinds)
    if rules and kinds:
        ends = {
            "hosts": [each.hosts for each in footprints],
            "servers": [[{"peer": peer, "name": name} for peer, name, _ in each.servers] for each in footprints],
            "ports": [each.ports for each in footprints],
        }
        incidents = pl.DataFrame({"kind": kinds, **ends}, {"kind": pl.String, **ENDS})
        for number, rule in reversed(list(rules.items())):
            for row in np.flatnonzero(rule.covers(incidents)):
                found[row] = number
    return found


def read_allow_list(path: Path, kinds: Sequence[str]) -> list[AllowRule]:
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise FlowvaneError(f"{path}: {error.strerror}") from None
    rules = []
    for number, line in enumerate(lines, 1):
        if line.partition("#")[0].strip():
            rules.append(parse_rule(line, kinds, f"{path}, line {number}"))
    return rules


def parse_rule(text: str, kinds: Sequence[str], where: str) -> AllowRule:
    rule = AllowRule()
    networks = rule.hosts
    words = _PUNCTUATION.sub(" ", text.partition("#")[0].lower()).split()
    while words:
        # Kinds come first, as a kind may be several words, and one of them may be 'port'.
        kind, length = _leading_kind(words, kinds)
        if kind is not None:
            rule.kinds.append(kind)
            del words[:length]
            continue
        word = words.pop(0)
        if word in _HOST_WORDS:
            networks = rule.hosts
        elif word in _TARGET_WORDS:
            networks = rule.targets
        elif ports := _port_range(word):
            rule.ports.append(ports)
        elif domain := DOMAIN.fullmatch(word):
            rule.domains.append(domain[1])
        elif "." in word or ":" in word:
            networks.append(parse_network(word, where))
        elif word not in _FILLER_WORDS:
            known = listed(kinds, _MOST_KINDS_SHOWN)
            raise FlowvaneError(f"{where}: {word!r} is not a network, a domain, a port or a kind ({known})")
    if rule == AllowRule():
        raise FlowvaneError(f"{where}: this rule names nothing, so it would allow everything")
    return rule


def _leading_kind(words: list[str], kinds: Sequence[str]) -> tuple[str | None, int]:
    """The longest kind that the words begin with, and how many words it takes."""
    kinds_by_key = {key(kind): kind for kind in kinds}
    for length in range(len(words), 0, -1):
        if kind := kinds_by_key.get(key("".join(words[:length]))):
            return kind, length
    return None, 0


def _port_range(word: str) -> tuple[int, int] | None:
    match = _PORT_RANGE.fullmatch(word)
    if match is None:
        return None
    low, high = int(match[1]), int(match[2] or match[1])
    return (low, high) if low <= high <= HIGHEST_PORT else None

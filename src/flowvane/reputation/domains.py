"""Which domain a name belongs to, and how well known that is."""

import re
from functools import cache, lru_cache
from pathlib import Path

import polars as pl
from publicsuffixlist import PSLFILE, PublicSuffixList

from flowvane.reputation.lists import warning_list

POPULAR, KNOWN, UNKNOWN, DYNAMIC = "popular", "known", "unknown", "dynamic"
IS_ADDRESS = r"^[\d.]+$|:"

# The list of public suffixes lacks most of these, and has `arpa`.
_LOCAL_SUFFIXES = (".arpa", ".local", ".localdomain", ".lan", ".home", ".corp", ".internal", ".intranet", ".localhost")
_CACHED_NAMES = 50_000
_FEWEST_NAMES_FOR_THE_SHORT_WAY = 200
_PLAIN_NAME = r"^(?:[a-z0-9_-]+\.)+[a-z]+$"
ZONE = r"[^.]*\.[^.]*$"
"""The last two labels."""


@cache
def _suffixes(with_punycode: bool) -> PublicSuffixList:
    """To encode the international rules takes most of the time that loading the list does."""
    return PublicSuffixList(accept_encoded_idn=with_punycode)


@cache
def _dynamic_dns() -> frozenset[str]:
    return frozenset(name.lstrip(".") for name in warning_list("dynamic-dns"))


@cache
def _special_endings() -> tuple[pl.Series, list[str]]:
    """The zones, and the top-level domains, under which a name's domain may be more than its last two labels."""
    rules = re.findall(r"^[^/\s]\S*", Path(PSLFILE).read_text(encoding="utf-8"), re.MULTILINE)
    zones = pl.Series([*rules, *_dynamic_dns()]).str.extract(ZONE, 0).drop_nulls().unique()
    return zones, [*(zone.removeprefix("*") for zone in zones.filter(zones.str.starts_with("*."))), *_LOCAL_SUFFIXES]


def _hashes(domains: pl.Series) -> pl.Series:
    return domains.hash().sort()


@cache
def _popular() -> pl.Series:
    """Tranco ranks the sites that people visit, and Cisco's list the names that machines look up."""
    return _hashes(
        pl.concat([warning_list("tranco10k"), _domains_of_distinct(warning_list("cisco_top20k"))]).drop_nulls()
    )


@cache
def _top_million() -> pl.Series:
    return _hashes(warning_list("tranco"))


@cache
def _dynamic_hashes() -> pl.Series:
    return _hashes(pl.Series(list(_dynamic_dns())))


def _are_among(domains: pl.Series, known: pl.Series) -> pl.Series:
    hashes = domains.hash()
    return known.gather(known.search_sorted(hashes).clip(upper_bound=len(known) - 1)) == hashes


@lru_cache(maxsize=_CACHED_NAMES)
def _domain(name: str) -> str | None:
    domain = None if name.endswith(_LOCAL_SUFFIXES) else _suffixes("xn--" in name).privatesuffix(name)
    if domain in _dynamic_dns() and name != domain:  # Each customer has a name of their own under it.
        return ".".join(name.split(".")[-domain.count(".") - 2 :])
    return domain


def is_top_level(label: str) -> bool:
    return _suffixes("xn--" in label).publicsuffix(label, accept_unknown=False) is not None


def domains_of(names: pl.Series) -> pl.Series:
    """What someone has registered, such as example.co.uk. An address stands for itself, and a local name has none."""
    distinct = names.unique()
    distinct = distinct.filter(~distinct.str.contains(IS_ADDRESS))
    return names.replace(distinct, _domains_of_distinct(distinct))


def _domains_of_distinct(names: pl.Series) -> pl.Series:
    """The library takes microseconds for each, so it gets only those for which its list has a rule."""
    if len(names) < _FEWEST_NAMES_FOR_THE_SHORT_WAY:
        return pl.Series([_domain(name) for name in names], dtype=pl.String)
    zones, (special_zones, endings) = names.str.extract(ZONE, 0), _special_endings()
    is_special = zones.is_in(special_zones.implode()) | zones.str.contains(
        f"^xn--|(?:{'|'.join(map(re.escape, endings))})$"
    )
    rows = (~names.str.contains(_PLAIN_NAME) | is_special).arg_true()
    return zones.scatter(rows, pl.Series([_domain(name) for name in names.gather(rows)], dtype=pl.String))


def standing_of(domains: pl.Series) -> pl.Series:
    """POPULAR, KNOWN, UNKNOWN, or DYNAMIC for a name that anybody can have for nothing. Null stays null."""
    distinct = domains.unique().drop_nulls().cast(pl.String)
    if distinct.is_empty():
        return domains
    is_dynamic = _are_among(distinct.str.splitn(".", 2).struct[1].fill_null(""), _dynamic_hashes())
    is_popular = _are_among(distinct, _popular())
    is_known = is_popular if (is_dynamic | is_popular).all() else _are_among(distinct, _top_million())
    standings = pl.when(is_dynamic).then(pl.lit(DYNAMIC)).when(is_popular).then(pl.lit(POPULAR))
    found = pl.select(standings.when(is_known).then(pl.lit(KNOWN)).otherwise(pl.lit(UNKNOWN))).to_series()
    return domains.replace(distinct, found)

"""Reads addresses, domains and times as people type and paste them."""

import ipaddress
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from flowvane.errors import FlowvaneError

HOUR, DAY = timedelta(hours=1), timedelta(days=1)

_DEFANGED = re.compile(r"\s*[\[({]\s*(\.|dot|:|://)\s*[\])}]\s*")
_AROUND = " \t\r\n\"'`<>(),;\u200b\u00a0"
_LONGEST_NAME = 1_000
_AGO = re.compile(r"(?:last |-)?([0-9]{1,4}) ?(m|min|minute|h|hour|d|day|w|week)s?(?: ago)?")
_UNITS = {"m": timedelta(minutes=1), "h": HOUR, "d": DAY, "w": 7 * DAY}
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = ("", " %H", " %H:%M", " %H:%M:%S")
_YEARS = range(1970, 3000)


def subject_in(text: str) -> str:
    """The address or the name, spelled as the store does."""
    text = _DEFANGED.sub(lambda match: match[1].replace("dot", "."), text[:_LONGEST_NAME].lower()).strip(_AROUND)
    text = re.split(r"[/?#]", re.sub(r"^(?:[a-z][a-z0-9+.-]*:)?//", "", text))[0].rpartition("@")[2]
    if address := address_in(text):
        return address
    text = re.sub(r":[0-9]*$", "", text).strip("[] ").removeprefix("*").strip(".")
    if not text.isascii():
        with suppress(UnicodeError):
            text = text.encode("idna").decode()
    return address_in(text) or text


def address_in(text: str) -> str | None:
    try:
        address = ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def period_in(text: str, what: str) -> tuple[datetime, datetime]:
    """The start and the end of a day, or a moment twice. Times are in UTC unless they say otherwise."""
    words = " ".join(text.lower().replace(",", " ").split()).removesuffix("utc").strip()
    now = datetime.now(UTC)
    if words in ("today", "yesterday"):
        start = now.replace(hour=0, minute=0, second=0, microsecond=0) - DAY * (words == "yesterday")
        return start, start + DAY
    if ago := _AGO.fullmatch("0m" if words == "now" else words):
        moment = now - int(ago[1]) * _UNITS[ago[2][0]]
        return moment, moment
    found = _written_time(words)
    if not found or found[0].year not in _YEARS:
        raise FlowvaneError(f"{what} is {text!r}; give a time such as 2026-01-08, 2026-01-08 14:30, yesterday or 6h")
    moment, is_day = found
    start = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return start, start + DAY * is_day


def _written_time(words: str) -> tuple[datetime, bool] | None:
    """And whether it is a date alone."""
    with suppress(ValueError):
        return datetime.fromisoformat(words.upper()), len(words) <= len("2026-01-08")
    for date in _DATES:
        for clock in _CLOCKS:
            with suppress(ValueError):
                return datetime.strptime(words, date + clock), not clock
    return None

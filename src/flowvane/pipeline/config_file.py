"""The TOML file of `--config`: home networks, ports, receivers of notices, and each detection's thresholds."""

import math
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowvane.addresses import parse_network
from flowvane.detections.registry import DETECTIONS
from flowvane.errors import FlowvaneError, listed
from flowvane.history.services import STANDARD_PORTS
from flowvane.schema.columns import key
from flowvane.schema.protocols import HIGHEST_PORT

MIN_SCORE = "min_score"
_HOME, _PORTS, _NOTIFY = "home_networks", "ports", "notify"
_MOST_KEYS_SHOWN = 30


@dataclass(frozen=True)
class Config:
    home_networks: list[str] = field(default_factory=list)
    ports: dict[int, str] = field(default_factory=dict)
    settings: dict[str, dict[str, float]] = field(default_factory=dict)
    """By the detection's name."""
    notify: list[str] = field(default_factory=list, repr=False)


def default_settings() -> dict[str, dict[str, float | None]]:
    """By the detection's name. Those of one name share a section."""
    settings: dict[str, dict[str, float | None]] = {}
    for detection in DETECTIONS:
        settings.setdefault(detection.name, {MIN_SCORE: None}).update(detection.settings._asdict())
    return settings


def read_config(path: Path) -> Config:
    try:
        return _config(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise FlowvaneError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FlowvaneError(f"{path}: not TOML in UTF-8: {error}") from None
    except FlowvaneError as error:
        raise FlowvaneError(f"{path}: {error}") from None


def _config(document: Mapping[str, Any]) -> Config:
    defaults = default_settings()
    sections = _checked(document, [_HOME, _NOTIFY, _PORTS, *defaults], section=None)
    networks = [str(parse_network(str(text), _HOME)) for text in _as_list(sections.pop(_HOME, []))]
    notify = _as_list(sections.pop(_NOTIFY, []))
    if not all(isinstance(url, str) for url in notify):  # The message must not show them.
        raise FlowvaneError(f"{_NOTIFY} takes a URL in quotes, or a list of them")
    ports = {
        _port(port, service): service
        for service, numbers in _checked(sections.pop(_PORTS, {}), STANDARD_PORTS, _PORTS).items()
        for port in _as_list(numbers)
    }
    settings = {
        name: {each: _number(value, each, name) for each, value in _checked(given, defaults[name], name).items()}
        for name, given in sections.items()
    }
    return Config(networks, ports, settings, notify)


def _checked(table: object, known: Collection[str], section: str | None) -> dict[str, Any]:
    """With its keys spelled as in `known`, whatever their case and punctuation."""
    if not isinstance(table, dict):
        raise FlowvaneError(f"{section!r} must be a section, with keys under it")
    names = {key(name): name for name in known}
    where = f" in [{_as_key(section)}]" if section else ""
    checked = {}
    for given, value in table.items():
        if key(given) not in names:
            choices = listed(map(_as_key, known), _MOST_KEYS_SHOWN)
            raise FlowvaneError(f"unknown key {given!r}{where}; the keys are {choices}")
        if names[key(given)] in checked:
            raise FlowvaneError(f"{given!r} is given twice{where}")
        checked[names[key(given)]] = value
    return checked


def _as_key(name: str) -> str:
    return name.replace(" ", "_").replace("-", "_")


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _port(value: object, service: str) -> int:
    if type(value) is not int or not 0 < value <= HIGHEST_PORT:
        raise FlowvaneError(f"{service} in [{_PORTS}] has {value!r}; give numbers from 1 to {HIGHEST_PORT}")
    return value


def _number(value: Any, name: str, section: str) -> float:
    if type(value) not in (int, float) or not math.isfinite(value) or value < 0 or (value == 0 and name != MIN_SCORE):
        raise FlowvaneError(f"{name} in [{_as_key(section)}] is {value!r}; give a number above 0")
    return value

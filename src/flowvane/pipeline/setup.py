"""From the options that `detect` and `hunt` share, to an engine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import polars as pl

from flowvane.addresses import HomeNetworks, parse_network
from flowvane.addresses.guess import HomeGuess
from flowvane.detections.interface import Context, DetectionSet
from flowvane.detections.registry import DETECTIONS, create_detections, kind_names
from flowvane.errors import FlowvaneError, InputError, listed, notices
from flowvane.history.profile import Profile
from flowvane.incidents.allow import AllowRule, allowed, read_allow_list
from flowvane.incidents.budget import PER_DAY
from flowvane.incidents.lessons import Lessons
from flowvane.incidents.policy import Policy
from flowvane.inputs.intel_lists import read_intel_list
from flowvane.ml.options import as_names
from flowvane.pipeline.config_file import MIN_SCORE, Config, read_config
from flowvane.pipeline.detector import Detector
from flowvane.pipeline.engine import Engine
from flowvane.reputation.intel import Intel
from flowvane.schema.columns import key
from flowvane.schema.severity import LEAST_SCORES

FilePath: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str] | None
"""With commas between them, or in a list."""

_MOST_KINDS_SHOWN = 30


@dataclass(frozen=True)
class DetectOptions:
    incidents_per_day: float = PER_DAY
    allow: FilePath | None = None
    intel: FilePath | Sequence[FilePath] | None = None
    only: Names = None
    min_severity: str = "low"
    config: FilePath | None = None
    store: FilePath | None = None
    history_days: int | None = None
    notify: str | Sequence[str] | None = field(default=None, repr=False)

    @property
    def intel_files(self) -> list[Path]:
        return list(map(Path, [self.intel] if isinstance(self.intel, str | os.PathLike) else self.intel or ()))


@dataclass(frozen=True)
class Setup:
    """The options, and what the files that they name held when they were last read."""

    options: DetectOptions
    detector: Detector | None = None
    home_net: Names = None
    config: Config = field(default_factory=Config)
    intel: Intel | None = None
    allow_list: Sequence[AllowRule] = ()
    stored_rules: Sequence[AllowRule] = ()
    lessons: Lessons = field(default_factory=Lessons)

    @classmethod
    def of(cls, options: DetectOptions, detector: Detector | None = None, home_net: Names = None) -> "Setup":
        return cls(options, detector, home_net).with_config().with_allow_list().with_intel()

    def with_config(self) -> "Setup":
        return replace(self, config=read_config(Path(self.options.config))) if self.options.config else self

    def with_allow_list(self) -> "Setup":
        path = self.options.allow
        return replace(self, allow_list=read_allow_list(Path(path), self._kinds())) if path else self

    def with_intel(self) -> "Setup":
        return replace(self, intel=intel_of(*paths)) if (paths := self.options.intel_files) else self

    @property
    def home_networks(self) -> list[str]:
        """Those on the command line win over the config file's."""
        return _split(self.home_net) or self.config.home_networks

    @property
    def receivers(self) -> list[str]:
        given = self.options.notify
        return [*([given] if isinstance(given, str) else given or ()), *self.config.notify]

    def engine(self) -> Engine:
        """Without a model or home networks, it works those out as the flows come."""
        config, detector, home = self.config, self.detector, _home(self.home_networks)
        rules = [*self.allow_list, *self.stored_rules]
        context = replace(
            self._context(), intel=self.intel, allows=partial(allowed, rules=rules), settings=config.settings
        )
        least_scores = {name: own[MIN_SCORE] for name, own in config.settings.items() if MIN_SCORE in own}
        engine = Engine(
            _only(create_detections(context), _split(self.options.only), self._kinds()),
            model=detector,
            home=home,
            ports=config.ports,
            policy=Policy(rules, _least_score(self.options.min_severity), least_scores, self.lessons),
            low_per_day=self.options.incidents_per_day,
            known_destinations=detector.destinations if detector else None,
        )
        if detector:
            engine.drift.share_in_training = detector.training["hosts"].get("unusual_share", 0.0)
        elif not home:
            engine.home_guess = HomeGuess()
        return engine

    def check_home(self) -> None:
        home, learned = _home(self.home_networks), self.detector.home if self.detector else None
        if self.detector and home and (learned is None or set(home.networks) != set(learned.networks)):
            notices.info("the model learned other home networks than the config's; train with the same as --home-net")

    def _context(self) -> Context:
        detector = self.detector
        if detector is None:
            return Context()
        if "hosts" not in detector.training:
            raise InputError(
                "this model was trained on flows without times and addresses, so it knows no hosts; use 'score'"
            )
        hosts = detector.training["hosts"]
        return Context(detector, Profile(hosts["profile"]), detector.past, hosts["days"] if detector.past else 0)

    def _kinds(self) -> list[str]:
        """A rule may name a kind that needs an option which this run lacks."""
        return list(dict.fromkeys([*create_detections(self._context()).by_kind, *kind_names()]))


def _only(detections: DetectionSet, wanted: list[str], kinds: list[str]) -> DetectionSet:
    chosen = []
    for name in wanted:
        if key(name) not in map(key, kinds):
            raise FlowvaneError(
                f"--only has {name!r}, which is no kind; choose from {listed(kinds, _MOST_KINDS_SHOWN)}"
            )
        own = [each for each in detections if key(name) in map(key, [each.name, *each.kinds])]
        if not own:
            needs = next(each.requires for each in DETECTIONS if key(each.name) == key(name))
            raise FlowvaneError(f"--only has {name!r}, which needs {needs}")
        chosen += own
    return DetectionSet(each for each in detections if each in chosen) if wanted else detections


def _least_score(severity: str) -> float:
    for name, score in LEAST_SCORES.items():
        if key(severity) == name:
            return score
    raise FlowvaneError(f"--min-severity is {severity!r}; choose from {listed(reversed(LEAST_SCORES))}")


def _home(networks: list[str]) -> HomeNetworks | None:
    parsed = [str(parse_network(text, "--home-net")) for text in networks]
    return HomeNetworks(parsed, trusts_sensor=False) if parsed else None


def intel_of(*paths: Path) -> Intel:
    return Intel(pl.concat(map(read_intel_list, paths)))


def _split(given: Names) -> list[str]:
    return list(as_names(given if isinstance(given, str) else ",".join(given or ())))

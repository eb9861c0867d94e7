"""Keeps a follower up to date with its model, config, intel and allow-list, and with its store's rules and verdicts."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import NamedTuple

import polars as pl

from flowvane.errors import FlowvaneError, notices
from flowvane.inputs.stats import ReadStats
from flowvane.pipeline.detector import load
from flowvane.pipeline.job import Job
from flowvane.pipeline.setup import Setup

_LOOK_SECONDS = 0.5


class ModelFile(NamedTuple):
    path: Path
    any_sensor: bool


@dataclass
class _Part:
    what: str
    paths: list[Path]
    read: Callable[[Setup], Setup]
    as_read: object = None
    as_last_seen: object = None

    def version(self) -> object:
        return [_version(path) for path in self.paths]


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Reloader:
    """When `asked` is set, it reads all the files again, changed or not."""

    def __init__(self, job: Job, asked: Event, model: ModelFile | None = None) -> None:
        self.columns: pl.DataFrame | None = None
        """Those of the latest flows, which a new model must be able to score."""
        self.problems: dict[str, str] = {}
        self._job, self._asked, self._model = job, asked, model
        options = job.setup.options
        parts = [
            _Part("model", [model.path] if model else [], self._with_model),
            _Part("config", [Path(options.config)] if options.config else [], Setup.with_config),
            _Part("intel", options.intel_files, Setup.with_intel),
            _Part("allow-list", [Path(options.allow)] if options.allow else [], Setup.with_allow_list),
        ]
        # A pipe would be empty the second time.
        self._parts = [part for part in parts if part.paths and all(path.is_file() for path in part.paths)]
        for part in self._parts:
            part.as_read = part.as_last_seen = part.version()
        self._next_look = 0.0

    def poll(self) -> bool:
        """Whether the engine has changed."""
        is_asked = self._asked.is_set()
        if not is_asked and time.monotonic() < self._next_look:
            return False
        self._asked.clear()
        has_changed = self._job.learn()
        for part in self._parts:
            # A file that is still changing may be half written.
            version = part.version()
            is_at_rest, part.as_last_seen = version == part.as_last_seen, version
            if is_asked or (is_at_rest and version != part.as_read):
                part.as_read = version
                has_changed |= self._read(part)
        self._next_look = time.monotonic() + _LOOK_SECONDS
        return has_changed

    def _read(self, part: _Part) -> bool:
        try:
            self._job.switch_to(part.read(self._job.setup))
        except (FlowvaneError, OSError) as error:
            self.problems[part.what] = f"the old {part.what} stays in force: {error}"
            notices.warning(self.problems[part.what])
            return False
        self.problems.pop(part.what, None)
        notices.info(f"read the {part.what} again")
        return True

    def _with_model(self, setup: Setup) -> Setup:
        assert self._model is not None and setup.detector is not None
        detector = load(self._model.path)
        check = detector.reader([], any_sensor=self._model.any_sensor).check
        if check and self.columns is not None:
            check(ReadStats(str(self._model.path), sensor=setup.detector.training["sensor"]), self.columns)
        return replace(setup, detector=detector)

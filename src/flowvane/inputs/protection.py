"""Keeps outputs from replacing inputs."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

from flowvane.errors import FlowvaneError, InputError, NotFlowsError, OtherLogError
from flowvane.files import check_output
from flowvane.inputs.archives import is_archive
from flowvane.inputs.folders import expanded, files_under, is_folder
from flowvane.inputs.own_outputs import holds_scores
from flowvane.inputs.source import STANDARD_INPUT, open_source
from flowvane.inputs.unwrapping.search import identify

_SQLITE_MAGIC = b"SQLite format 3\0"


def check_outputs(
    outputs: Iterable[Path | None], flows: Sequence[Path] = (), others: Iterable[str | Path | None] = ()
) -> None:
    """Refuse an output that is hopeless, another output, one of the `flows`, or one of the `others` that are read."""
    paths = [path for path in outputs if path]
    inputs = [Path("/dev/stdin") if path == STANDARD_INPUT else path for path in flows]
    inputs += [Path(other) for other in others if other]
    for path in paths:
        check_output(path)
        if not path.is_char_device():  # A terminal or /dev/null may serve for both.
            _check_apart(path, inputs)
    for first, second in combinations(paths, 2):
        if _is_same(first, second) and not first.is_char_device():
            raise FlowvaneError(f"{second}: is named for two outputs; give each its own file")


def _check_apart(output: Path, inputs: Sequence[Path]) -> None:
    for given in (match for pattern in inputs for match in expanded(pattern)):
        if not is_folder(given):
            if _is_same(output, given):
                raise FlowvaneError(f"{output}: is also an input; write to another file")
        elif _holds_flows(output) and any(_is_same(output, file) for file in files_under(given)):
            raise FlowvaneError(f"{output}: is also an input, as it lies in {given}; write elsewhere")


def check_not_a_store(output: Path) -> None:
    """Verdicts cannot be made again. The newest may lie in one of the files that SQLite keeps beside a store."""
    if _is_database(Path(re.sub(r"-(wal|shm|journal)$", "", str(output)))):
        raise FlowvaneError(f"{output}: belongs to a store or another database; write to another file")


def holds_records(path: Path) -> bool:
    """Whether it is a log, a table, an archive or a store, rather than a model, a report, scores or incidents."""
    return _is_database(path) or _holds_flows(path)


def _is_database(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def _holds_flows(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with open_source(path) as source:
            return is_archive(source) or not (identify(source)[1].is_plain_table and holds_scores(source))
    except InputError as error:  # It may be a damaged log, or a sensor's other log.
        return isinstance(error, OtherLogError) or not isinstance(error, NotFlowsError)


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)

"""From the paths that a user gives to the flow logs among them, each once."""

import glob
import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from flowvane.errors import InputError, NotFlowsError, OtherLogError, listed, notices
from flowvane.inputs import limits
from flowvane.inputs.archives import Archives, InputFile, Member, archives_around, is_archive
from flowvane.inputs.formats.zeek import logs
from flowvane.inputs.own_outputs import holds_scores
from flowvane.inputs.registry import Recognised, collectors
from flowvane.inputs.source import STANDARD_INPUT, Source, shown_name
from flowvane.inputs.unwrapping.search import Wrapping, identify

_LISTED_FILES = 5


@dataclass
class Inputs:
    files: list[InputFile] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """Files that are not read, each with the reason."""
    identified: dict[InputFile, tuple[Wrapping, Recognised]] = field(default_factory=dict)
    """What the files are. It leaves out pipes, and named files that reading will refuse."""
    named: set[InputFile] = field(default_factory=set)
    """The files that were named outright."""

    @classmethod
    def of(cls, paths: Iterable[Path], with_names: bool = False) -> "Inputs":
        """A file that is named outright is read unless it repeats another, and is an error if it holds no flows."""
        paths = [match for path in paths for match in expanded(path)]
        with closing(Archives()) as archives:
            listing = _Listing(archives, with_names)
            inputs = listing.of(paths)
        names = listed(map(shown_name, paths))
        if inputs.passed_over and not inputs.files:
            raise InputError(f"{names}: no flow logs among its files: {_with_reasons(inputs.passed_over)}")
        if told := {name: reason for name, reason in inputs.passed_over.items() if name not in listing.expected}:
            notices.warning(f"passed over {len(told):,} of the files, which 'inspect' lists: {_with_reasons(told)}")
        if not inputs.files:
            raise InputError(f"{names}: the {'folder' if is_folder(paths[0]) else 'archive'} is empty")
        return inputs

    @property
    def has_only_name_logs(self) -> bool:
        return all(file in self.identified and self.identified[file][1].is_name_log for file in self.files)


def _with_reasons(files: dict[str, str]) -> str:
    return listed([f"{Path(name).name} ({reason})" for name, reason in files.items()], _LISTED_FILES)


@dataclass(eq=False)
class _Candidate:
    file: InputFile
    fingerprint: object
    """Files that have the same one are copies, unless it was taken from the head alone."""
    is_head_only: bool = False
    identified: tuple[Wrapping, Recognised] | None = None
    is_named: bool = True

    @classmethod
    def of(cls, file: InputFile, source: Source, is_named: bool, with_names: bool) -> "_Candidate":
        wrapping, recognised = identify(source, with_names)
        if not is_named and recognised.is_plain_table and holds_scores(source):
            raise NotFlowsError(source.name, "flowvane's scores")
        return cls(file, hashlib.sha256(source.head).digest(), not source.is_small, (wrapping, recognised), is_named)

    @property
    def is_plain_table(self) -> bool:
        return self.identified is not None and self.identified[1].is_plain_table

    @property
    def is_name_log(self) -> bool:
        return self.identified is not None and self.identified[1].is_name_log


class _Listing:
    def __init__(self, archives: Archives, with_names: bool) -> None:
        self.expected: set[str] = set()
        """The files that are passed over and need no warning, since every folder of Zeek's has them."""
        self._with_names = with_names
        self._archives = archives
        self._inputs = Inputs()
        self._unfinished_prefixes = tuple(collector.unfinished_prefix for collector in collectors())

    def of(self, paths: list[Path]) -> Inputs:
        for candidate in self._without_copies([candidate for path in paths for candidate in self._given(path)]):
            self._inputs.files.append(candidate.file)
            if candidate.is_named:
                self._inputs.named.add(candidate.file)
            if candidate.identified:
                self._inputs.identified[candidate.file] = candidate.identified
        return self._inputs

    def _pass_over(self, file: InputFile, reason: str, is_other_log: bool = False) -> None:
        name = shown_name(str(file))
        self._inputs.passed_over[name] = reason
        if self._with_names and (is_other_log or logs.is_called_other_log(name)):
            self.expected.add(name)

    def _given(self, path: Path) -> list[_Candidate]:
        if is_folder(path):
            return self._logs_among(files_under(path))
        if path == STANDARD_INPUT or not path.is_file():  # A pipe can be read only once.
            return [_Candidate(path, path if path == STANDARD_INPUT else os.path.realpath(path))]
        try:
            with self._archives.open(path) as source:
                if not is_archive(source):
                    return [_Candidate.of(path, source, is_named=True, with_names=self._with_names)]
        except InputError:  # Reading it will tell why, after the files before it.
            return [_Candidate(path, path)]
        return self._logs_among(self._archives.members(path))

    def _logs_among(self, files: Iterable[InputFile]) -> list[_Candidate]:
        found = list(self._recognised(files))
        if all(candidate.is_plain_table or candidate.is_name_log for candidate in found):
            return found
        for candidate in found:
            if candidate.is_plain_table:
                self._pass_over(candidate.file, "a table of no known kind, beside flow logs")
        return [candidate for candidate in found if not candidate.is_plain_table]

    def _recognised(self, files: Iterable[InputFile]) -> Iterator[_Candidate]:
        for file in files:
            try:
                yield from self._logs_in(file)
            except NotFlowsError as error:
                self._pass_over(file, error.reason, isinstance(error, OtherLogError))
            except InputError as error:
                if not (self._with_names and logs.is_called_name_log(file.name)):
                    raise
                self._pass_over(file, str(error).removeprefix(f"{shown_name(str(file))}: "))

    def _logs_in(self, file: InputFile) -> Iterable[_Candidate]:
        if file.name.startswith(self._unfinished_prefixes):
            raise NotFlowsError(str(file), "still being written")
        if not (file.is_regular if isinstance(file, Member) else file.is_file()):
            raise NotFlowsError(str(file), "not a regular file")
        with self._archives.open(file) as source:
            if not is_archive(source):
                return [_Candidate.of(file, source, is_named=False, with_names=self._with_names)]
        if len(archives_around(file)) >= limits.ARCHIVE_DEPTH:
            raise NotFlowsError(str(file), f"an archive inside {limits.ARCHIVE_DEPTH} others")
        return self._recognised(self._archives.members(file))

    def _without_copies(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Without links and copies, compressed or not. A file that was named wins over one that was found."""
        alike = Counter(candidate.fingerprint for candidate in candidates)
        originals: dict[object, _Candidate] = {}
        for candidate in sorted(candidates, key=lambda candidate: not candidate.is_named):
            if candidate.is_head_only and alike[candidate.fingerprint] > 1:
                try:
                    candidate.fingerprint = self._digest(candidate.file)
                except InputError:
                    if not candidate.is_name_log:
                        raise
                    candidate.fingerprint = candidate.file  # Reading it will tell what is wrong.
            original = originals.setdefault(candidate.fingerprint, candidate)
            if original is not candidate:
                is_same = original.file == candidate.file
                reason = (
                    "given more than once, read once" if is_same else f"the same as {shown_name(str(original.file))}"
                )
                self._pass_over(candidate.file, reason)
        return [candidate for candidate in candidates if originals[candidate.fingerprint] is candidate]

    def _digest(self, file: InputFile) -> bytes:
        digest = hashlib.sha256()
        with self._archives.open(file) as source:
            for chunk in source.blocks():
                digest.update(chunk)
        return digest.digest()


def files_under(folder: Path) -> Iterator[Path]:
    """In order of name, following links, without hidden files or folders."""
    visited = set()

    def refuse(error: OSError) -> None:
        raise InputError(f"{shown_name(error.filename)}: {error.strerror}")

    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        target = Path(root).resolve()
        if target in visited:
            folders.clear()
            continue
        visited.add(target)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        left_alone = databases_among(names)
        yield from (Path(root, name) for name in sorted(names) if not name.startswith(".") and name not in left_alone)


def databases_among(names: Iterable[str]) -> set[str]:
    """The files of SQLite databases that are in use. To open and close one would end this process's locks on it."""
    in_use = [name.removesuffix("-shm") for name in names if name.endswith("-shm")]
    return {name + suffix for name in in_use for suffix in ("", "-shm", "-wal")}


def size_of(file: InputFile, within: Path = Path()) -> int:
    if isinstance(file, Member):
        return file.size
    path = within / file
    return path.stat().st_size if path.is_file() else 0


def is_folder(path: Path) -> bool:
    return path != STANDARD_INPUT and path.is_dir()


def expanded(path: Path) -> list[Path]:
    """The path itself, or what it matches if it is a pattern that no shell has expanded."""
    matches = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207 (it may be absolute)
    return sorted(map(Path, matches)) or [path]

"""The way in: paths or frames to batches of flows."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from flowvane.compute.frames import runs_of, stacked, without
from flowvane.errors import EmptyInputError, InputError, listed, notices
from flowvane.inputs.archives import Archives, InputFile, is_archive
from flowvane.inputs.folders import Inputs, size_of
from flowvane.inputs.formats.converted import CONVERTED
from flowvane.inputs.formats.zeek.logs import other_log
from flowvane.inputs.frames import is_frame, spelled_like, to_polars
from flowvane.inputs.open_connections import OpenConnections
from flowvane.inputs.options import ReadOptions
from flowvane.inputs.parsing.times import parse_times
from flowvane.inputs.registry import Recognised
from flowvane.inputs.repeats import Repeats
from flowvane.inputs.small_files import SmallFile, parse_together
from flowvane.inputs.source import CHUNK_BYTES, Source, open_source, shown_name
from flowvane.inputs.stats import FILE, LINE, PAIRED, ROW, ReadStats, Warnings
from flowvane.inputs.table import format_name, table_flows
from flowvane.inputs.unwrapping.search import Wrapping, identify
from flowvane.progress import report
from flowvane.schema.columns import with_role
from flowvane.schema.names import holds_names
from flowvane.wording import counted

if TYPE_CHECKING:
    from flowvane.inputs.pairing import Pairer

# A path, several paths, or a Polars or pandas frame.
Flows: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pl.DataFrame | Any
Batches: TypeAlias = Iterator[tuple[ReadStats, pl.DataFrame]]

# An export is one-sided if it has enough records to tell, and almost none of them finds its other direction.
_MIN_ONE_WAY_RECORDS = 5
_MIN_PAIRED_SHARE = 0.02

_MAX_FILES_TOGETHER = 4_096


class Reader:
    """One pass over the input. `file_stats` fills as the batches go by. `check` may refuse a batch."""

    def __init__(
        self,
        flows: Flows,
        options: ReadOptions | None = None,
        check: Callable[[ReadStats, pl.DataFrame], None] | None = None,
    ) -> None:
        self.flows = flows
        self.options = options or ReadOptions()
        self.check = check
        self.file_stats: list[ReadStats] = []
        self.name_stats: list[ReadStats] = []
        """Those of the logs that hold only name events. They move here from `file_stats` when the pass ends."""
        self.on_names: Callable[[pl.DataFrame], None] | None = None
        """It is given each batch of name events by the methods that yield only flows."""
        self.passed_over: dict[str, str] = {}
        self.has_converted_and_logs = False
        """Whether a table from `convert` is given with files that it may have been made from."""
        self._has_several_files = False
        self.identified: dict[InputFile, tuple[Wrapping, Recognised]] = {}
        self.listed_files: list[InputFile] = []
        self._named_files: set[InputFile] = set()
        self.needs_flows = True
        """Whether name events alone will not do."""
        self._own: slice = slice(0, None)
        """The indexes of the files whose name events are wanted."""

    def batches(self) -> Iterator[pl.DataFrame]:
        """Flows in input order, with a ROW column. Each column is spelled as the first batch spells it."""
        return _spelled_alike(self.indexed_batches())

    def events(self) -> Generator[pl.DataFrame, None, None]:
        """`batches` and, under `with_names`, batches of name events between them. Either kind alone will do."""
        self.needs_flows = False
        yield from _spelled_alike(self._event_batches())
        self.conclude()

    def indexed_batches(self) -> Batches:
        """Flows with ROW and FILE. A batch may span files of one kind, and comes with the stats of one of them."""
        yield from self.flow_batches()
        self.conclude()

    def flow_batches(self) -> Batches:
        for stats, batch in self._event_batches():
            if not holds_names(batch):
                yield stats, batch
            elif self.on_names:
                self.on_names(without(batch, FILE))

    def _event_batches(self) -> Batches:
        for stats, flows in self._once_each(self._paired(self.record_batches())):
            if holds_names(flows):
                if (names := self._counted_names(flows, stats)).height:
                    yield stats, names
            elif (flows := self._in_window(flows, stats)).height:
                columns = [name for name in flows.columns if name != FILE]
                for index, rows in _rows_by_file(flows[FILE]):
                    self.file_stats[index].rows += rows
                    self.file_stats[index].columns.update(columns)
                stats = self.file_stats[flows[FILE][0]]
                if self.check:
                    self.check(stats, without(flows, FILE))
                yield stats, flows

    def _counted_names(self, names: pl.DataFrame, stats: ReadStats) -> pl.DataFrame:
        if self._own.stop is not None:
            names = names.filter(names[FILE].is_between(self._own.start, self._own.stop, closed="left"))
        names = self._in_window(names, stats)
        for index, count in _rows_by_file(names[FILE]):
            self.file_stats[index].names += count
        return names

    def conclude(self) -> None:
        """Say what only the whole input shows."""
        self._check_not_empty()
        self.name_stats = [stats for stats in self.file_stats if stats.name_log and not stats.records]
        self.file_stats = [stats for stats in self.file_stats if not stats.name_log or stats.records]
        names = listed(stats.name for stats in self.file_stats)
        if any(stats.sampled for stats in self.file_stats):
            notices.warning(f"{names}: the export is sampled, so short flows are missing and counts are estimates")
        if repeats := sum(stats.repeats for stats in self.file_stats):
            verb = "is" if repeats == 1 else "are"
            notices.warning(f"{counted(repeats, 'flow')} {verb} in more than one file, and counted once")
        if self.one_sided:
            notices.warning(f"{names}: the export is one-sided: almost no record has a reply, so flows look unanswered")

    def _check_not_empty(self) -> None:
        if any(stats.rows or (stats.names and not self.needs_flows) for stats in self.file_stats):
            return
        considered = [stats for stats in self.file_stats if not (stats.name_log and self.needs_flows)]
        if not considered and self.file_stats:
            raise other_log(self.file_stats[0].name, self.file_stats[0].name_log or "")
        for stats in considered:
            if stats.advice and self.needs_flows:
                notices.warning(f"{stats.name}: {stats.advice}")
        names = listed(stats.name for stats in considered)
        wanted = "flows or names" if any(stats.name_log for stats in considered) else "flows"
        if any(stats.records or (stats.name_records and not self.needs_flows) for stats in considered):
            raise InputError(f"{names}: no {wanted} between --since and --until")
        raise EmptyInputError(f"{names}: no {wanted} in it")

    @property
    def one_sided(self) -> bool:
        paired = sum(stats.paired for stats in self.file_stats)
        records = paired + sum(stats.unpaired for stats in self.file_stats)
        return records >= _MIN_ONE_WAY_RECORDS and paired < _MIN_PAIRED_SHARE * records

    def collect(self) -> pl.DataFrame:
        return without(stacked(list(self.batches())), ROW)

    def record_batches(self) -> Batches:
        """Records with ROW and FILE."""
        if is_frame(self.flows):
            table = to_polars(self.flows)
            stats = ReadStats("the table", format_name(table.columns, "table"))
            yield from self._numbered(table_flows([table.with_row_index(LINE, 1)], stats, self.options), stats)
            stats.close()
            stats.warn()
        else:
            yield from self.read_files(self.files(), Path())

    def files(self) -> list[InputFile]:
        inputs = Inputs.of(_paths(self.flows), self.options.with_names)
        if self.needs_flows and inputs.has_only_name_logs:
            first = Inputs.of(_paths(self.flows)).files[0]  # This refuses a folder.
            raise other_log(shown_name(str(first)), inputs.identified[first][1].layout.name_log or "")
        self.listed_files, self._named_files = inputs.files, inputs.named
        self.passed_over = inputs.passed_over
        self.identified = inputs.identified
        converted = sum(recognised.layout is CONVERTED for _, recognised in self.identified.values())
        name_logs = sum(recognised.is_name_log for _, recognised in self.identified.values())
        self.has_converted_and_logs = 0 < converted < len(inputs.files) - name_logs
        return inputs.files

    def read_files(self, files: Sequence[InputFile], within: Path) -> Batches:
        self._has_several_files = len(files) > 1
        sizes = [size_of(file, within) for file in files]
        total_bytes = sum(sizes)
        done_bytes = 0
        done_records = 0
        warnings = Warnings()
        waiting: list[SmallFile] = []
        waiting_bytes = 0

        def reported(batches: Batches, source: Source | None = None) -> Batches:
            nonlocal done_records
            for stats, records in batches:
                done_records += records.height
                read_bytes = done_bytes + (source.bytes_read if source else 0)
                report(f"Reading: {done_records:,} records", read_bytes / total_bytes if total_bytes else None)
                yield stats, records

        with closing(Archives(within)) as archives:
            for file, size in zip(files, sizes, strict=True):
                with open_source(file, within) if isinstance(file, Path) else archives.open(file) as opened:
                    source, recognised = self._unwrapped(file, opened)
                    index = len(self.file_stats) + len(waiting)
                    small = SmallFile.of(index, source, recognised) if len(files) > 1 else None
                    if small:
                        waiting.append(small)
                        waiting_bytes += len(source.head)
                    if not small or waiting_bytes >= CHUNK_BYTES or len(waiting) >= _MAX_FILES_TOGETHER:
                        yield from reported(self._read_together(waiting, warnings))
                        waiting = []
                        waiting_bytes = 0
                    if not small:
                        is_named = file in self._named_files
                        yield from reported(self._read_alone(source, recognised, warnings, is_named), source)
                done_bytes += size
        yield from reported(self._read_together(waiting, warnings))
        warnings.sum_up()
        report("")

    def _unwrapped(self, file: InputFile, source: Source) -> tuple[Source, Recognised]:
        if is_archive(source):
            raise InputError(f"{source.name}: an archive cannot be read from a pipe; give it as a file")
        wrapping, recognised = self.identified.get(file) or identify(source, self.options.with_names)
        return wrapping.taken_off(source), recognised

    def _read_alone(self, source: Source, recognised: Recognised, warnings: Warnings, is_named: bool) -> Batches:
        stats = ReadStats(source.name, recognised.name, name_log=recognised.layout.name_log, locate=source.locate)
        try:
            yield from self._numbered(recognised.file_type.read(source, stats, self.options), stats)
        except InputError as error:
            if is_named or stats.records or not stats.name_log:
                raise
            _warn_of_lost_names(error)
        _close(stats, source, warnings)

    def _read_together(self, files: list[SmallFile], warnings: Warnings) -> Batches:
        for run, records in parse_together(files, self.options):
            for file in run:
                self.file_stats.append(file.stats)
                if file.error:
                    _warn_of_lost_names(file.error)
                _close(file.stats, file.source, warnings)
            if records.height:
                yield self.file_stats[records[FILE][0]], records

    def _numbered(self, batches: Iterator[pl.DataFrame], stats: ReadStats) -> Batches:
        index = len(self.file_stats)
        self.file_stats.append(stats)
        for records in batches:
            if holds_names(records):
                stats.name_records += records.height
            numbered = without(records, LINE) if holds_names(records) else stats.number_rows(records)
            if numbered.height:
                yield stats, numbered.hstack([pl.Series(FILE, np.full(numbered.height, index, np.int32))])

    def _paired(self, batches: Batches) -> Batches:
        pairer: Pairer | None = None
        for stats, records in batches:
            if holds_names(records):
                yield stats, records
            elif stats.one_way:
                from flowvane.inputs import pairing  # It brings in Numba, which other formats need not wait for.

                pairer = pairer or pairing.Pairer()
                yield from self._by_sensor(pairer.add(records))
            else:
                if pairer:
                    yield from self._by_sensor(pairer.flush())
                yield stats, records
        if pairer:
            yield from self._by_sensor(pairer.flush())

    def _by_sensor(self, batches: Iterator[pl.DataFrame]) -> Batches:
        for flows in batches:
            counts = flows.group_by(FILE).agg(pl.sum(PAIRED), unpaired=(pl.col(PAIRED) == 0).sum())
            for index, paired, unpaired in counts.rows():
                self.file_stats[index].paired += paired
                self.file_stats[index].unpaired += unpaired
            sensors = [stats.sensor for stats in self.file_stats]
            kinds = list(set(sensors))
            kind_of_file = pl.Series([kinds.index(sensor) for sensor in sensors], dtype=pl.UInt8)
            for _, run in runs_of(without(flows, PAIRED), kind_of_file.gather(flows[FILE])):
                yield self.file_stats[run[FILE][0]], run

    def _once_each(self, batches: Batches) -> Batches:
        """Without a sensor's interim rows, and without the flows and names that an earlier file had."""
        open_connections = OpenConnections()
        repeats = Repeats()

        def without_repeats(flows: pl.DataFrame) -> pl.DataFrame:
            if not self._has_several_files or not (is_repeat := repeats.among(flows)).any():
                return flows
            for index, count in flows[FILE].filter(is_repeat).value_counts().rows():
                self.file_stats[index].repeats += count
            return flows.filter(~is_repeat)

        for stats, flows in batches:
            if holds_names(flows):
                yield stats, flows.filter(~repeats.among_names(flows)) if self._has_several_files else flows
                continue
            from_sensor = stats.sensor or (self.has_converted_and_logs and stats.format == CONVERTED.name)
            yield stats, without_repeats(open_connections.without_interim_rows(flows)) if from_sensor else flows
        if (still_open := open_connections.still_open()) is not None:
            yield self.file_stats[still_open[FILE][0]], without_repeats(still_open)

    def _in_window(self, flows: pl.DataFrame, stats: ReadStats) -> pl.DataFrame:
        since, until = self.options.window
        if since is None and until is None:
            return flows
        name = with_role(flows.columns, "time")
        if name is None:
            raise InputError(f"{stats.name}: --since and --until need times, and these flows have none")
        times = parse_times(flows[name], self.options.timezone)
        if times.has_nulls():
            value = flows[name].filter(times.is_null())[0]
            raise InputError(f"{stats.name}: --since and --until need times, and {name} holds {value!r}")
        after_since = times >= since if since else True
        before_until = times < until if until else True
        return flows.filter(after_since, before_until)


def _spelled_alike(batches: Batches) -> Iterator[pl.DataFrame]:
    columns: list[str] = []
    for _, batch in batches:
        records = without(batch, FILE)
        if not holds_names(records):
            columns = columns or records.columns
            records = spelled_like(columns, records)
        yield records


def _warn_of_lost_names(error: InputError) -> None:
    notices.warning(f"{error}; going on without the rest of its names")


def _close(stats: ReadStats, source: Source, warnings: Warnings) -> None:
    stats.notes.update(source.notes)
    stats.close()
    warnings.add(stats)


def _rows_by_file(indexes: pl.Series) -> list[tuple[int, int]]:
    """For each run of one file's flows, its index and its length."""
    return [(index, rows) for rows, index in indexes.rle().struct.unnest().rows()]


def _paths(flows: Any) -> list[Path]:
    given = [flows] if isinstance(flows, str | os.PathLike) else flows
    if not isinstance(given, list | tuple) or not given or not all(isinstance(p, str | os.PathLike) for p in given):
        raise InputError(
            f"flows must be a path, a list of paths, or a Polars or pandas frame, not {type(flows).__name__}"
        )
    return [Path(path) for path in given]


def read(
    flows: Flows,
    *,
    label: str | None = None,
    timezone: str = "UTC",
    since: str | datetime | None = None,
    until: str | datetime | None = None,
) -> pl.DataFrame:
    """Read flows from files, folders or '-', recognised by content. Their class, if any, is in `label`."""
    return Reader(flows, ReadOptions(label=label, timezone=timezone, since=since, until=until)).collect()

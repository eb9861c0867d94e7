"""Hosts and incidents as people read them: within 80 columns, and in colour on a terminal."""

import io
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from flowvane.cli.terminal import wipe_progress
from flowvane.outputs import incident_wording as wording
from flowvane.outputs.sink import append
from flowvane.schema.incidents import HostRank, Incident, Severity
from flowvane.wording import counted, plain

_WIDTH = 80
_LEAST_WIDTH = 60  # An indented IPv6 address with its port needs nearly as much.
_MOST_NAMED = 3
_GAP = 2
_INDENT = "    "
_STYLES: dict[Severity, str] = {"critical": "bold reverse red", "high": "bold red", "medium": "yellow", "low": "cyan"}

# The widths are fixed, so that the rows of a stream line up.
_COLUMNS = {"Severity": 13, "Kind": 17, "Host": 23, "First seen (UTC)": 19}
_STREAM_COLUMNS = {"Status": 6, **_COLUMNS, "Host": 15}

_begun_streams: set[Path | None] = set()


def write_table(
    incidents: Sequence[Incident], hosts: Sequence[HostRank] = (), output: Path | None = None, is_stream: bool = False
) -> None:
    """To standard output, or to the end of a file. A stream is written in many calls, and has one heading."""
    lines = _Lines(to_stdout=output is None)
    _add_hosts(lines, hosts)
    columns = _STREAM_COLUMNS if is_stream else _COLUMNS
    if not incidents:
        lines.add("No incidents.")
    elif not is_stream or output not in _begun_streams:
        lines.add_heading(columns)
    if is_stream:
        _begun_streams.add(output)
    for incident in incidents:
        _add_incident(lines, incident, is_stream)
    wipe_progress()
    append(lines.text(), output)


class _Lines:
    """Text from logs comes in only through `cell`, which spells out control characters and reads no markup."""

    def __init__(self, to_stdout: bool) -> None:
        is_terminal = to_stdout and sys.stdout.isatty()
        has_colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.width = min(max(shutil.get_terminal_size().columns, _LEAST_WIDTH), _WIDTH) if is_terminal else _WIDTH
        self._encoding = (to_stdout and sys.stdout.encoding) or "utf-8"
        self._buffer = io.StringIO()
        self._console = Console(file=self._buffer, color_system="standard" if has_colour else None, force_jupyter=False)

    def text(self) -> str:
        return self._buffer.getvalue()

    def cell(self, text: str, style: str = "") -> Text:
        # What the output cannot encode gets longer, so that happens before anything is measured.
        return Text.assemble((plain(text).encode(self._encoding, "backslashreplace").decode(self._encoding), style))

    def add(self, text: str | Text = "", lead: str = "", style: str = "") -> None:
        """Wraps between words. Only a word that is longer than a line, as a name may be, is split."""
        whole = self.cell(text, style) if isinstance(text, str) else text
        for number, line in enumerate(whole.wrap(self._console, self.width - len(lead), overflow="fold")):
            self._print(Text(" " * len(lead) if number else lead) + line)

    def add_heading(self, columns: dict[str, int]) -> None:
        self.add_row([self.cell(title, "bold") for title in columns], columns)
        self.add("-" * self.width, style="dim")

    def add_row(self, cells: Sequence[Text], columns: dict[str, int]) -> None:
        """A wide cell pushes the next ones along, and those that no longer fit go on the next line."""
        line, start = Text(), 0
        for place, (cell, width) in enumerate(zip(cells, columns.values(), strict=True)):
            earliest = line.cell_len + _GAP if line else 0
            position = max(start, earliest)
            if position + cell.cell_len > self.width and earliest + cell.cell_len > self.width:
                self._print(line)
                line = Text()
                position = start
            position = min(position, self.width - cell.cell_len)
            if position < (len(_INDENT) if place else 0):
                self.add(cell, _INDENT)
            else:
                line += Text(" " * (position - line.cell_len)) + cell
            start += width + _GAP
        if line:
            self._print(line)

    def _print(self, line: Text) -> None:
        line.rstrip()
        self._console.print(line, soft_wrap=True)


def _add_hosts(lines: _Lines, hosts: Sequence[HostRank]) -> None:
    if not hosts:
        return
    shown = hosts[: wording.MOST_HOSTS]
    host_width = min(max(cell_len(each["host"]) for each in shown), _LEAST_WIDTH - 20)
    columns = {"Host": max(host_width, len("Host")), "Severity": _COLUMNS["Severity"], "Evidence": 0}
    lines.add_heading(columns)
    for host in shown:
        cells = [lines.cell(host["host"], "bold"), _severity(lines, host), lines.cell(", ".join(host["kinds"]))]
        lines.add_row(cells, columns)
    if len(hosts) > len(shown):
        lines.add(f"The first {len(shown)} of {len(hosts):,} hosts.")
    lines.add()


def _add_incident(lines: _Lines, incident: Incident, is_stream: bool) -> None:
    is_over = is_stream and incident["status"] == "close"
    emphasis = "" if is_over or incident["severity"] == "low" else "bold"
    cells = [
        _severity(lines, incident),
        lines.cell(incident["kind"], emphasis),
        lines.cell(incident["host"], emphasis),
        lines.cell(wording.first_seen(incident), "dim"),
    ]
    if is_stream:
        lines.add_row([lines.cell(incident["status"], emphasis), *cells], _STREAM_COLUMNS)
    else:
        lines.add_row(cells, _COLUMNS)
    if incident.get("merged"):
        lines.add("now part of another incident", _INDENT, "dim")
    else:
        lines.add(_extent(incident), _INDENT, "dim" if is_over else "")
    if not is_over:  # A stream gave these when the incident opened.
        if incident["names"]:
            lines.add(f"names: {wording.names(incident, _MOST_NAMED)}", _INDENT)
        for reason in incident["reasons"]:
            lines.add(reason, f"{_INDENT}- ")
    lines.add()


def _severity(lines: _Lines, ranked: Incident | HostRank) -> Text:
    return lines.cell(f"{ranked['severity']} {wording.score(ranked['score'])}", _STYLES[ranked["severity"]])


def _extent(incident: Incident) -> str:
    """Such as '42 outbound flows in 22 h to 192.0.2.1 on port 80'."""
    parts = {
        "in": wording.duration(incident),
        "from": wording.hosts(incident, _MOST_NAMED),
        "to": wording.targets(incident, _MOST_NAMED),
        "on": wording.ports(incident, _MOST_NAMED),
    }
    flows = counted(incident["flows"], f"{incident['direction'] or ''} flow".lstrip())
    return " ".join([flows, *(f"{word} {text}" for word, text in parts.items() if text)])

"""What `detect` and `hunt` share: their options, following, and showing incidents."""

import signal
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flowvane.cli.presenting import write_report
from flowvane.cli.terminal import say
from flowvane.errors import FlowvaneError
from flowvane.outputs.registry import LINE_FORMATS
from flowvane.outputs.sink import append
from flowvane.schema.incidents import HostRank, Incident
from flowvane.wording import counted

if TYPE_CHECKING:
    from flowvane.inputs.reader import Reader
    from flowvane.pipeline.detect import DetectResult
    from flowvane.pipeline.reloader import ModelFile
    from flowvane.pipeline.setup import Setup

Format = Annotated[
    str, Option("--format", metavar="|".join(["table", *LINE_FORMATS]), help="All but the table are JSON lines.")
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="OUT", help="Append the incidents to this file.")]
Allow = Annotated[Path | None, Option(metavar="FILE", help="Networks, domains, ports and kinds to suppress.")]
Intel = Annotated[list[Path] | None, Option(metavar="FILE", help="Known bad addresses, ranges and domains.")]
IncidentsPerDay = Annotated[float, Option(metavar="N", help="The most low incidents to show for a day.")]
Only = Annotated[list[str] | None, Option(metavar="KIND,...", help="Run just these detections.")]
MinSeverity = Annotated[str, Option(metavar="low|medium|high|critical", help="Show nothing below this.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="TOML: home networks, ports and thresholds.")]
Follow = Annotated[bool, Option("--follow", help="Keep reading growing logs, folders or a pipe.")]
State = Annotated[Path | None, Option(metavar="FILE", help="With --follow: go on from here after a restart.")]
Metrics = Annotated[str | None, Option(metavar="PORT", help="With --follow: serve Prometheus metrics.")]
Store = Annotated[Path | None, Option(metavar="FILE", help="Keep incidents, history and verdicts here, for 'console'.")]
HistoryDays = Annotated[int | None, Option(metavar="N", help="How long the store keeps hosts' history.  [default: 30]")]
Notify = Annotated[list[str] | None, Option(metavar="URL", help="Send high incidents to this Apprise URL.")]


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Where and how incidents go."""

    format: str
    output: Path | None
    report: Path | None
    follow: bool
    state: Path | None
    metrics: str | None
    store: Path | None

    def check(self, files: Sequence[Path], other_inputs: Sequence[Path | None], needs_an_end: bool) -> None:
        from flowvane.inputs.protection import check_outputs

        if self.format != "table" and self.format not in LINE_FORMATS:
            raise FlowvaneError(f"--format is {self.format!r}; choose from table, {', '.join(LINE_FORMATS)}")
        if self.follow and (self.report or needs_an_end):
            raise FlowvaneError("--follow takes no --report, --since, --until or --cluster")
        if not self.follow and (self.state or self.metrics):
            raise FlowvaneError("--state and --metrics go with --follow")
        check_outputs([self.report, self.output, self.state, self.store], files, other_inputs)

    def keep_following(
        self,
        setup: "Setup",
        files: Sequence[Path],
        reader: "Reader",
        signals: "Signals",
        model: "ModelFile | None" = None,
    ) -> None:
        from flowvane.pipeline.follow import Follower
        from flowvane.pipeline.job import Job
        from flowvane.pipeline.reloader import Reloader
        from flowvane.pipeline.state_file import claimed

        append("", self.output)  # so that a file that cannot be written is an error now
        with claimed(self.state) if self.state else nullcontext(), Job(setup, files, True, self.state) as job:
            reloader = Reloader(job, signals.reload, model)
            follower = Follower(job.engine, files, reader, self._write, self.state, self.output, job, reloader)
            if self.metrics:
                follower.metrics.serve(self.metrics)
            follower.run(signals.stop)
        say(f"Followed {counted(follower.flows, 'flow')}, and skipped {counted(follower.feed.skipped, 'record')}.")

    def deliver(self, result: "DetectResult", model: str | None) -> None:
        """Without a `model`, the table starts with the hosts."""
        from flowvane.report.incidents import incidents_page, left_out, what_was_read

        if self.report:
            write_report(incidents_page(result, model), self.report)
        self._write(result.incidents, [] if model else result.hosts)
        total = f"{counted(result.summary['incidents'], 'incident')} in {what_was_read(result.summary)}."
        say(" ".join([total, *left_out(result.summary)]))

    def _write(self, incidents: Sequence[Incident], hosts: Sequence[HostRank] = ()) -> None:
        if self.format in LINE_FORMATS:
            lines = (LINE_FORMATS[self.format](incident, incident["techniques"]) for incident in incidents)
            append("".join(line + "\n" for line in lines), self.output)
            return
        from flowvane.cli.incident_table import write_table

        write_table(incidents, hosts, self.output, is_stream=self.follow)


class Signals:
    """What they ask of a follower, from now on."""

    def __init__(self) -> None:
        self.stop, self.reload = Event(), Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.stop.set())
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self.reload.set())

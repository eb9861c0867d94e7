"""Flows from standard input or a named pipe."""

import os
import select
import sys
from pathlib import Path

import polars as pl

from flowvane.inputs.options import ReadOptions
from flowvane.inputs.source import CHUNK_BYTES, STANDARD_INPUT
from flowvane.inputs.tailing.base import NO_FLOWS_AFTER_POLLS, Check, Feed, Records
from flowvane.inputs.tailing.checkpoint import Checkpoint
from flowvane.inputs.tailing.lines import LineBuffer, count_records
from flowvane.inputs.tailing.live_pairing import LivePairer
from flowvane.inputs.tailing.look_ups import LiveLookUps
from flowvane.inputs.tailing.parser import LineParser

_WAIT_SECONDS = 0.002
_SERIES = "pipe"


class PipeFeed(Feed):
    blocks_its_writer = True

    def __init__(self, path: Path, checkpoint: Checkpoint, options: ReadOptions, check: Check) -> None:
        super().__init__(options, check)
        self._is_named = path != STANDARD_INPUT
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK) if self._is_named else sys.stdin.fileno()
        self._writer_has_come = not self._is_named
        self._lines = LineBuffer(at_start=True)
        header = checkpoint.get("headers", {}).get(_SERIES) or checkpoint.get("format_2", {}).get("header", {})
        self._parser = LineParser(str(path), options, header)
        self._pairer = LivePairer(checkpoint.get("pairing"))
        self._look_ups = LiveLookUps(checkpoint, options.with_names)
        self._has_given_flows = False
        self._idle_polls = 0

    def checkpoint(self) -> Checkpoint:
        return {
            "headers": {_SERIES: self._parser.header},
            "pairing": self._pairer.checkpoint(),
            **self._look_ups.checkpoint(),
        }

    def flush(self) -> list[pl.DataFrame]:
        return self._look_ups.flush() + self._pairer.flush()

    def close(self) -> None:
        if self._is_named:
            os.close(self._descriptor)

    def poll(self) -> list[pl.DataFrame]:
        if self.ended:
            return self.flush()
        block = self._read()
        self.busy = bool(block)
        self._idle_polls += not block
        lines = self._lines.add(block) + (self._lines.rest if self.ended else b"")
        records = self._parse(lines) if lines else []
        self._has_given_flows |= bool(records)
        if not self._has_given_flows and (self.ended or self._idle_polls >= NO_FLOWS_AFTER_POLLS):
            self.tally.tell(f"{self._parser.name}: no flows so far")
        return self._look_ups.events(records) + self._pairer.flows(records)

    def _parse(self, lines: bytes) -> list[Records]:
        parser = self._parser
        parser.learn(lines)
        if not parser.is_known and parser.refusal:
            records = count_records(lines)
            if records and parser.is_hopeless(self.skipped + records):
                raise parser.refusal
        return parser.parse(lines, self.check, self.tally)

    def _read(self) -> bytes:
        blocks = []
        size = 0
        while size < CHUNK_BYTES and self._is_readable():
            block = os.read(self._descriptor, CHUNK_BYTES)
            if not block:  # A named pipe also reads as empty before its writer comes.
                self.ended = self._writer_has_come
                break
            self._writer_has_come = True
            blocks.append(block)
            size += len(block)
        return b"".join(blocks)

    def _is_readable(self) -> bool:
        readable, _, _ = select.select([self._descriptor], [], [], _WAIT_SECONDS)
        return bool(readable)

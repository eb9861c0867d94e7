"""The command line. Commands import their work when they run, so that `--help` is instant."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from flowvane import __version__
from flowvane.cli import compare, console, convert, demo, detect, evaluate, hunt, inspect, reproduce, score, train
from flowvane.cli.terminal import NoticeHandler, ProgressHandler, say, wipe_progress
from flowvane.errors import FlowvaneError, notices
from flowvane.progress import progress
from flowvane.scratch import own_temp_folder

# Importing Numba makes about half a million objects that never die. Searching them for cycles takes longer than
# scoring a small file.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000
# Frames are made on one thread and freed on another. With an arena for each, hundreds of megabytes lie idle.
_POLARS_ALLOCATOR = "narenas:1,muzzy_decay_ms:0"
_BAD_INPUT_STATUS = 2
_SIGNAL_STATUS_BASE = 128  # as shells report a process that a signal ended

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    hunt.hunt,
    console.console,
    inspect.inspect,
    convert.convert,
    train.train,
    detect.detect,
    score.score,
    evaluate.evaluate,
    compare.compare,
    reproduce.reproduce,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _top(context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show it.")] = False) -> None:
    """Learn a network's flows in seconds, and raise few, explained alerts."""
    if version or context.invoked_subcommand is None:
        print(f"flowvane {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str]) -> int:
    outlets = [(notices, NoticeHandler(), logging.INFO), (progress, ProgressHandler(), logging.DEBUG)]
    for logger, handler, level in outlets:
        logger.setLevel(level)
        handler.setLevel(level)
        logger.addHandler(handler)
    try:
        status = app(arguments, prog_name="flowvane", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except typer.TyperException as error:
        say(f"flowvane: {error.format_message()} See --help.")
    except FlowvaneError as error:
        say(f"flowvane: {error}")
    except (BrokenPipeError, SystemExit) as error:  # the reader, such as `head`, has seen enough
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        say(f"flowvane: {error.filename or 'input or output failed'}: {error.strerror or error}")
    finally:
        wipe_progress()
        for logger, handler, _ in outlets:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)
    return _BAD_INPUT_STATUS


def main() -> None:
    # Unwinding, unlike the default, removes scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_STATUS_BASE + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("_RJEM_MALLOC_CONF", _POLARS_ALLOCATOR)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with own_temp_folder():
        status = run(sys.argv[1:])
    gc.freeze()  # spares the last search, on the way out
    sys.exit(status)

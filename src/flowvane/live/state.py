"""The state file: where the log was, and all that the detector remembers of it."""

import hashlib
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors

from flowvane.detector.model_file import checksum, write_sealed
from flowvane.errors import FlowvaneError, notices
from flowvane.incidents.watch import Watch
from flowvane.live.lifecycle import Lifecycle

FORMAT_VERSION = 1
_KEY = "flowvane.state"


def save_state(path: Path, place: dict[str, Any], watch: Watch, lifecycle: Lifecycle) -> None:
    tensors = watch.windows.used()
    for name, frame in (("cells", watch.cells()), ("strays", watch.strays)):
        if frame is not None:
            frame.write_parquet(buffer := io.BytesIO())
            tensors[name] = np.frombuffer(buffer.getvalue(), np.uint8)
    document = {
        "format_version": FORMAT_VERSION,
        "features": _features(watch),
        "place": place,
        "flows": watch.tally.flows,
        "lifecycle": asdict(lifecycle),
    }
    write_sealed(path, _KEY, document, tensors)


def load_state(path: Path, watch: Watch) -> tuple[dict[str, Any], Lifecycle]:
    """Restores `watch`, and returns the feed's place and the open incidents."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            document = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        newer = document["format_version"] > FORMAT_VERSION
        intact = newer or document.pop("sha256") == checksum(document, tensors)
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError):
        newer, intact = False, False
    if newer or not intact:
        cause = "written by a newer flowvane; upgrade" if newer else "not a state file, or a damaged one; restore it"
        raise FlowvaneError(f"{path}: {cause}, or remove it to start from the current log")
    frames = {name: pl.read_parquet(tensors.pop(name).tobytes()) for name in ("cells", "strays") if name in tensors}
    if document["features"] != _features(watch):
        notices.warning("the model has other features than the state's, so open incidents start afresh")
        frames = {}
    watch.restore(tensors, frames.get("cells"), frames.get("strays"), document["flows"])
    return document["place"], Lifecycle(**document["lifecycle"])


def _features(watch: Watch) -> str:
    return hashlib.sha256(json.dumps(watch.model.is_number).encode()).hexdigest()[:16]

"""MISP's warning lists. Their own class would load all 65 MB of them."""

from importlib.util import find_spec
from pathlib import Path

import polars as pl


def warning_list(name: str) -> pl.Series:
    package = find_spec("pymispwarninglists")
    assert package is not None and package.origin is not None
    path = Path(package.origin).parent / "data/misp-warninglists/lists" / name / "list.json"
    return pl.read_json(path, schema={"list": pl.List(pl.String)})["list"].explode()

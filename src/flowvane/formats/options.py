"""What a caller may say about how to read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    label: str | None = None
    """The column that holds the class, where it is not the format's own."""
    label_required: bool = True
    """Whether an input without that column is an error."""

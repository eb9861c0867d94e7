"""How far a long pass has come. Each message replaces the last, and an empty one says that the pass is over."""

import logging

progress = logging.getLogger("flowvane.progress")


def report(text: str, share: float | None = None) -> None:
    progress.debug(text if share is None else f"{text} ({min(share, 1):.0%})")

"""Keeps the secrets in a receiver's URL out of logs and out of the outbox."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_withheld: ContextVar[list[logging.LogRecord] | None] = ContextVar("withheld", default=None)
_KEY_BYTES = 6


@contextmanager
def logs_withheld() -> Iterator[list[logging.LogRecord]]:
    """What this thread logs meanwhile goes to the list, and to no handler. Other threads log as before.

    Apprise and the libraries under it log URLs, paths and payloads, in too many encodings to search for a secret.
    """
    # A filter sees only its own logger's records, so each needs it. Apprise's may not be there yet.
    loggers = [logging.root, logging.getLogger("apprise"), *logging.root.manager.loggerDict.copy().values()]
    for logger in loggers:
        if isinstance(logger, logging.Logger):
            logger.addFilter(_passes)
    records: list[logging.LogRecord] = []
    token = _withheld.set(records)
    try:
        yield records
    finally:
        _withheld.reset(token)


def _passes(record: logging.LogRecord) -> bool:
    records = _withheld.get()
    if records is not None:
        records.append(record)
    return records is None


def receiver_key(url: str, salt: bytes) -> str:
    """The name of a receiver in an outbox. A URL may hold a weak password, so it is hashed as a password is."""
    secret = url.encode(errors="surrogatepass")
    return hashlib.scrypt(secret, salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=_KEY_BYTES).hex()

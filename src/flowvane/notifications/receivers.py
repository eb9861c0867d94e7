"""Receivers as Apprise reaches them. Apprise is imported only once there is a URL."""

import inspect
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from flowvane.errors import FlowvaneError
from flowvane.notifications.messages import Message
from flowvane.notifications.secrecy import logs_withheld

_SCHEME = re.compile(r"([a-z][a-z0-9]{0,19})://", re.IGNORECASE)
_SECOND_URL = re.compile(r"[\s,][a-z][a-z0-9]*://", re.IGNORECASE)
_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")
_LONGEST_MESSAGE = 1_600
_TITLE_MARKUP = 20
"""Room for what Apprise puts around a title that it moves into the body."""
_READ_SECONDS = 30.0


class Receiver:
    def __init__(self, url: str, number: int) -> None:
        scheme = _SCHEME.match(url)
        self.name = f"receiver {number}" + (f" ({scheme[1].lower()})" if scheme else "")
        if _SECOND_URL.search(url):  # The first service would be sent the second's secret.
            raise FlowvaneError(f"{self.name} has several URLs in one; give each by itself")
        service = None
        # Apprise's errors quote the URL, so none may become the context of ours.
        with suppress(Exception):
            service = _service(url)
        if service is None:
            raise FlowvaneError(
                f"{self.name} has a URL that Apprise does not take; check its scheme and its parts, and that "
                "any package which the service needs is installed. The URL is not shown, as it may hold a secret"
            )
        self._service = service
        self.room: int = min(_LONGEST_MESSAGE, service.body_maxlen - _TITLE_MARKUP)

    def send(self, message: Message) -> str | None:
        """Returns why it failed, in words that hold nothing of the URL, or None if it did not."""
        import apprise

        kind = apprise.NotifyType.FAILURE if message.is_critical else apprise.NotifyType.WARNING
        with logs_withheld() as records, suppress(Exception):
            sender = apprise.Apprise(self._service, asset=self._service.asset)
            if sender.notify(message.body, message.title, kind, body_format=apprise.NotifyFormat.TEXT):
                return None
        return _cause(records)


def receivers_of(urls: Sequence[str]) -> dict[str, Receiver]:
    """By URL. One that is given twice counts once."""
    receivers = {}
    for number, given in enumerate([urls] if isinstance(urls, str) else urls, start=1):
        if not isinstance(given, str):
            raise FlowvaneError(f"receiver {number} is not text; give a URL such as slack://...")
        if (url := given.strip()) not in receivers:
            receivers[url] = Receiver(url, number)
    return receivers


def check_urls(urls: Sequence[str]) -> None:
    """Raises FlowvaneError for a URL that Apprise does not take. Nothing is sent."""
    receivers_of(urls)


def _service(url: str) -> Any:
    import apprise

    options: dict[str, Any] = {
        "app_id": "flowvane",
        "app_desc": "flowvane",
        "image_url_mask": "",
        "image_url_logo": "",
        "interpret_emojis": False,
        "interpret_escapes": False,
        "storage_mode": "memory",
        "async_mode": False,
    }
    # To enforce a time limit, Apprise sends from a pool of threads, and Python waits for those when it exits.
    if "service_timeout" in inspect.signature(apprise.AppriseAsset).parameters:
        options["service_timeout"] = 0
    with logs_withheld():
        service: Any = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(**options))
    if service is None:
        return None
    service.optional = False  # An optional service reports a failure as a success.
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # A message that is too long would fail for ever.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    if "rto=" not in url:  # After Apprise's 4 seconds, a slow receiver would get a notice again with every try.
        service.socket_read_timeout = max(service.socket_read_timeout, _READ_SECONDS)
    return service


def _cause(records: Sequence[logging.LogRecord]) -> str:
    for record in records:
        if record.levelno >= logging.WARNING:
            with suppress(TypeError, ValueError):
                text = record.getMessage()
                if status := _STATUS.search(text):
                    return f"status {status[1]}"
                if "connection error" in text.lower():
                    return "no connection, or no answer"
    return "not accepted"

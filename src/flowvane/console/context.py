"""What every view has at hand: the store, the site, and the message for the next page."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from flask import abort, current_app, g, redirect, request
from werkzeug import Response

from flowvane.console.site import Site
from flowvane.errors import FlowvaneError, notices
from flowvane.store.database import Store, open_store

STORE_FAILED = "The store cannot be used just now. The console's terminal says why."
# Browsers take a backslash for a slash, and drop tabs and newlines.
_LOCAL_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")


class Message(NamedTuple):
    text: str
    undo_url: str | None = None
    undo_fields: Sequence[tuple[str, object]] = ()


def current_site() -> Site:
    return current_app.config["SITE"]


def current_store() -> Store:
    if "store" not in g:
        g.closing = ExitStack()
        try:
            g.store = g.closing.enter_context(open_store(current_app.config["STORE"]))
        except FlowvaneError as error:
            notices.warning(str(error))
            abort(503, STORE_FAILED)
    return g.store


def close_store(_: BaseException | None) -> None:
    if "closing" in g:
        g.closing.close()


def tell(message: Message) -> None:
    current_app.config["MESSAGES"][g.session] = message


def take_message() -> Message | None:
    """A page that the script fetches is not one that the analyst sees."""
    return None if "X-Refresh" in request.headers else current_app.config["MESSAGES"].pop(g.session, None)


def local_path(path: str | None) -> str:
    """The inbox, in place of anything that could lead off this site."""
    return path if path and _LOCAL_PATH.fullmatch(path) else "/"


def go_back() -> Response:
    return redirect(local_path(request.form.get("back")), 303)


def this_page() -> str:
    return request.full_path.removesuffix("?")

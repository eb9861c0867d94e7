"""Serves the console until it is told to stop."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import waitress

from flowvane.console.app import MOST_REQUEST_BYTES, create_app, warm_up
from flowvane.console.site import Site, site_of
from flowvane.errors import FlowvaneError

_MOST_HEADER_BYTES = 65_536


@contextmanager
def listening(listen: str, public_url: str | None = None) -> Iterator[tuple[socket.socket, Site]]:
    """Apart from `serve`, so that a port in use is an error before any slow work."""
    site = site_of(listen, public_url)
    family = socket.AF_INET6 if ":" in site.address else socket.AF_INET
    try:
        listener = socket.create_server((site.address, site.port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no such address"
        raise FlowvaneError(f"cannot listen on {listen}: {reason}; choose another with --listen") from None
    with listener:
        yield listener, site._replace(port=listener.getsockname()[1])


def serve(store: Path, listener: socket.socket, site: Site, when_ready: Callable[[], None]) -> None:
    app = create_app(store, site)
    warm_up(app)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every request that has to wait.
    server = waitress.create_server(
        app,
        sockets=[listener],
        ident="flowvane",
        max_request_body_size=MOST_REQUEST_BYTES,
        max_request_header_size=_MOST_HEADER_BYTES,
    )
    with suppress(KeyboardInterrupt, SystemExit):  # Ctrl-C and SIGTERM are how a server is meant to end.
        when_ready()
        server.run()

"""flowvane console"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flowvane.cli.terminal import say
from flowvane.console.site import Site

DEFAULT_LISTEN = "127.0.0.1:8420"
Listen = Annotated[str, Option(metavar="ADDRESS:PORT", help="Where the console listens.")]


def console(
    store: Annotated[Path, Argument(metavar="STORE", help="The file that 'hunt' or 'detect' fills with --store.")],
    listen: Listen = DEFAULT_LISTEN,
    public_url: Annotated[str | None, Option(metavar="https://NAME", help="Its address behind a TLS proxy.")] = None,
    new_secret: Annotated[bool, Option("--new-secret", help="Replace the secret, and sign everybody out.")] = False,
) -> None:
    """Work through a store's incidents in a browser."""
    from flowvane.console import access
    from flowvane.console.server import listening, serve
    from flowvane.store.database import open_store

    with open_store(store) as opened:
        needs_secret = new_secret or not access.has_secret(opened)
    with listening(listen, public_url) as (listener, site):

        def announce() -> None:
            warn_if_exposed(site)
            lines = [f"The console is at {site.public_url or site.url}/"]
            if site.public_url:
                lines.append(f"Point the proxy at {site.url}")
            if needs_secret:
                with open_store(store) as opened:
                    lines.append(f"Sign in with this secret, which is shown only once: {access.new_secret(opened)}")
            else:
                lines.append("Sign in with the secret from the first start. If it is lost, pass --new-secret.")
            print("\n".join(lines), flush=True)

        serve(store, listener, site, announce)


def warn_if_exposed(site: Site) -> None:
    if not site.is_loopback:
        say(
            f"WARNING: the console listens beyond this machine, on {site.address} port {site.port}, WITHOUT TLS. "
            "Anybody on the way can read the secret and the incidents. Listen on 127.0.0.1 behind a TLS proxy, "
            "with --public-url."
        )

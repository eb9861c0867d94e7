"""Where the console listens, and by which names it may be reached."""

import ipaddress
import re
from typing import NamedTuple

from flowvane.errors import FlowvaneError

_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]*))(?::([0-9]{1,5}))?")
_USUAL_PORTS = {"http": 80, "https": 443}
_DEFAULT_PORT, _HIGHEST_PORT = 8420, 65_535


class Site(NamedTuple):
    address: str = "127.0.0.1"
    port: int = _DEFAULT_PORT
    public_url: str | None = None
    """As a browser spells its origin."""
    signs_in_by_link: bool = False
    """A link stays in the browser's history, so this is only for the demo."""

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.address)

    @property
    def is_everywhere(self) -> bool:
        return self.address in ("0.0.0.0", "::")

    @property
    def url(self) -> str:
        return f"http://{_bracketed('localhost' if self.is_everywhere else self.address)}:{self.port}"

    def is_public(self, host_header: str) -> bool:
        return bool(self.public_url and _name_in(host_header) == _name_in(self.public_url.partition("://")[2]))

    def answers_to(self, host_header: str) -> bool:
        """Any other name may be a stranger's that resolves to this machine. Any port will do, as tunnels change it."""
        name = _name_in(host_header)
        if not name:
            return False
        is_own = name == self.address or (self.is_everywhere and _address_in(name) is not None)
        return is_own or _is_loopback(name) or self.is_public(host_header)


def site_of(listen: str, public_url: str | None = None) -> Site:
    match = _HOST_AND_PORT.fullmatch(f":{listen}" if listen.isdecimal() else listen.lower())
    if not listen or not match or int(match[3] or 0) > _HIGHEST_PORT:
        raise FlowvaneError(f"--listen is {listen!r}; give an address and a port, such as 127.0.0.1:8420 or [::1]:8420")
    return Site(
        _name_in(match[0]) or "127.0.0.1", int(match[3] or _DEFAULT_PORT), public_url and _origin_of(public_url)
    )


def _origin_of(url: str) -> str:
    scheme, _, rest = url.lower().removesuffix("/").partition("://")
    match = _HOST_AND_PORT.fullmatch(rest)
    if scheme not in _USUAL_PORTS or not match or not (name := _name_in(rest)):
        raise FlowvaneError(f"--public-url is {url!r}; give one without a path, such as https://flowvane.example.org")
    has_own_port = match[3] and int(match[3]) != _USUAL_PORTS[scheme]
    return f"{scheme}://{_bracketed(name)}" + (f":{int(match[3])}" if has_own_port else "")


def _name_in(host_and_port: str) -> str:
    match = _HOST_AND_PORT.fullmatch(host_and_port.lower())
    name = (match[1] or match[2]) if match else ""
    return str(_address_in(name) or name)


def _address_in(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address_in(name)
    return address.is_loopback if address else name == "localhost"


def _bracketed(name: str) -> str:
    return f"[{name}]" if ":" in name else name

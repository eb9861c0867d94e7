"""Footprints as the store keeps them."""

import json

from flowvane.schema.verdicts import Footprint, Server
from flowvane.store.database import as_json


def footprint_text(footprint: Footprint) -> str:
    servers = [server._asdict() if server.name else {"peer": server.peer} for server in footprint.servers]
    return as_json({**footprint._asdict(), "servers": servers})


def footprint_of(text: str) -> Footprint:
    fields = json.loads(text)
    return Footprint(**{**fields, "servers": [Server(**server) for server in fields["servers"]]})

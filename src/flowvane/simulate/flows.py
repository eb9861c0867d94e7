"""The building block of the simulation: many flows of one kind, in the sensor columns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

_PAYLOAD_PER_PACKET = 1_400
_HEADER_BYTES = {"tcp": 52, "udp": 28}


@dataclass(frozen=True)
class Traffic:
    """A kind of flow. Sizes and durations are log-normal around these medians."""

    port: int | None
    service: str | None
    seconds: float
    sent: float
    received: float
    spread: float = 1.0
    protocol: str = "tcp"
    unanswered: float = 0.005
    refused: float = 0.002


def make_flows(
    kind: Traffic,
    label: str,
    times: np.ndarray,
    sources: np.ndarray,
    destinations: np.ndarray,
    rng: np.random.Generator,
    ports: np.ndarray | None = None,
) -> pl.DataFrame:
    """`times` are epoch seconds. Each flow takes a source and a destination at random."""
    count = len(times)
    fate = rng.random(count)
    silent = fate < kind.unanswered
    refused = ~silent & (fate < kind.unanswered + kind.refused) & (kind.protocol == "tcp")
    works = ~(silent | refused)
    size = rng.normal(size=count)  # a long flow is also a large one

    def around(median: float) -> np.ndarray:
        return median * np.exp(kind.spread * (0.8 * size + 0.6 * rng.normal(size=count)))

    sent, received = around(kind.sent) * (works | (kind.protocol == "udp")), around(kind.received) * works
    out, back = np.ceil(sent / _PAYLOAD_PER_PACKET), np.ceil(received / _PAYLOAD_PER_PACKET)
    if kind.protocol == "tcp":  # the handshake, the close and the acknowledgements
        out, back = np.where(works, 4 + out + back // 2, 1), np.where(works, 3 + back + out // 2, refused)
    header = _HEADER_BYTES[kind.protocol]
    return pl.DataFrame(
        {
            "time": pl.Series((times * 1e6).astype(np.int64)).cast(pl.Datetime("us", "UTC")),
            "duration": np.where(works, around(kind.seconds), refused * rng.uniform(2e-4, 0.02, count)).round(6),
            "src_ip": pl.Series(sources).gather(rng.integers(len(sources), size=count)),
            "src_port": rng.integers(32_768, 61_000, count),
            "dst_ip": pl.Series(destinations).gather(rng.integers(len(destinations), size=count)),
            "dst_port": np.full(count, kind.port) if ports is None else ports,
            "protocol": pl.repeat(kind.protocol, count, eager=True),
            "service": pl.Series([None, kind.service], dtype=pl.String).gather(works.astype(np.uint8)),
            "state": pl.Series(["closed" if kind.protocol == "tcp" else "established", "unanswered", "refused"]).gather(
                silent + 2 * refused
            ),
            "src_packets": out.astype(np.int64),
            "src_bytes": (sent + header * out).astype(np.int64),
            "dst_packets": back.astype(np.int64),
            "dst_bytes": (received + header * back).astype(np.int64),
            "label": pl.repeat(label, count, eager=True),
        }
    )

"""A home host logs in to others that it had no business with, and those may go on to yet others.

The idea of following chains is from Ho et al., "Hopper: Modeling and Detecting Lateral Movement", USENIX Security 2021.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from flowvane.detections.interface import Explanation, Guide, HistoryDetection, evidence_of
from flowvane.detections.moves import moves_of
from flowvane.detections.suspects import NO_NAME, span_of
from flowvane.errors import listed
from flowvane.history.channels import CHANNELS
from flowvane.history.history import History
from flowvane.history.internal import INTERNAL, KNOWN_INTERNAL
from flowvane.history.services import SHELLS
from flowvane.schema.severity import FAINT, TOP_OF_FAINT, TOP_OF_MEDIUM
from flowvane.schema.verdicts import Figures, Move
from flowvane.wording import counted, size

_PER_FURTHER_SERVICE = 0.9
_MOST_FURTHER_SERVICES = 2
_PER_FURTHER_HOP = 1.5
_HOSTS_SHOWN = 4
_MOST_MOVES_DRAWN = 200
_EPISODE = ["host", "group", "allowed"]


class Settings(NamedTuple):
    chain_hours: float = 24
    deployment_hosts: int = 10


class _Visit(NamedTuple):
    """How a host came to be in an episode."""

    path: list[str]
    began: datetime
    latest: datetime


class LateralMovement(HistoryDetection):
    name = "lateral movement"
    techniques = ("T1021", "T1570")
    needs = (CHANNELS, INTERNAL)
    learns = (KNOWN_INTERNAL,)
    covers = ("fan-out", "password guessing")
    settings = Settings()
    guide = Guide(
        (
            "Check each target's log for the account that logged in, and ask its owner.",
            "Look on the targets for new services, scheduled tasks and files from that time.",
            "Open the first host's page: how it was taken is usually earlier.",
        ),
        "chain",
    )

    def blind_spot(self, history: History) -> str | None:
        return None if history.has(INTERNAL) else "no flow is between two home hosts, so lateral movement does not show"

    def assess(self, history: History) -> pl.DataFrame | None:
        if not history.has(INTERNAL):
            return None
        moves = moves_of(history, self.context)
        if moves.is_empty():
            return None
        to_many = pl.col("peer").n_unique().over("host") >= self.settings.deployment_hosts
        moves = self.with_allowed(moves).with_columns(
            is_deployment=to_many & ~pl.col("from_workstation"),
            any_peer=pl.when(to_many).then(pl.lit("internal")),  # Its fan-out also counts the hosts that were off.
        )
        moves = self._chained(moves)

        is_deployment = (pl.col("is_deployment") & (pl.col("client") == pl.col("host"))).all().over(_EPISODE)
        return moves.with_columns(is_deployment=is_deployment).with_columns(
            NO_NAME,
            strength=_strength().over(_EPISODE),
            peers=pl.concat_list("peer"),
            hosts=pl.concat_list("client"),
            direction=pl.lit("internal"),
            own=pl.struct(
                "client", "peer", "services", "path", "bytes", "to_workstation", "is_new", "was_seen", "first_seen"
            ),
        )

    def _chained(self, moves: pl.DataFrame) -> pl.DataFrame:
        """The `host` becomes the one that began each move's episode, and `path` leads from there to the peer."""
        memory = timedelta(hours=self.settings.chain_hours)
        visits: dict[tuple[str, bool], _Visit] = {}
        paths, beginnings = [], []
        # What a host does after a visit to its files, or an administrator's or a deployment's, is its own affair.
        takes_control = pl.col("service").is_in(SHELLS) | (pl.col("services").list.len() > 1) | pl.col("to_workstation")
        is_a_hop = takes_control & (pl.col("weight") >= FAINT) & (pl.col("trust") == 1) & ~pl.col("is_deployment")
        for client, peer, time, allowed, leads_on in moves.select(
            "host", "peer", "first_seen", "allowed", leads_on=is_a_hop
        ).rows():
            visit = visits.get((client, allowed))
            if visit is None or time - visit.latest > memory:
                visit = _Visit([client], time, time)
            visits[client, allowed] = visit._replace(latest=time)
            paths.append([*visit.path, peer])
            beginnings.append(visit.began)
            earlier = visits.get((peer, allowed))
            if (
                leads_on
                and peer not in visit.path
                and (earlier is None or len(earlier.path) == 1 or time - earlier.latest > memory)
            ):
                visits[peer, allowed] = _Visit(paths[-1], visit.began, time)
        return moves.with_columns(
            client="host", path=pl.Series(paths), group=pl.Series(beginnings).dt.to_string()
        ).with_columns(host=pl.col("path").list.first())

    def figures(self, finding: Mapping[str, Any]) -> Figures:
        moves = sorted((member["own"] for member in finding["members"]), key=lambda move: move["first_seen"])
        return {
            "moves": [
                Move(
                    client=each["client"],
                    peer=each["peer"],
                    services=each["services"],
                    second=each["first_seen"].timestamp(),
                )
                for each in moves[:_MOST_MOVES_DRAWN]
            ]
        }

    def explain(self, findings: pl.DataFrame) -> list[Explanation]:
        return [_explanation(episode) for episode in findings.iter_rows(named=True)]


def _strength() -> pl.Expr:
    """Over the moves of one episode."""
    weight, is_new = pl.col("weight"), pl.col("is_new").any()
    further_services = (pl.col("services").list.len() - 1).clip(0, _MOST_FURTHER_SERVICES)
    strongest = (weight + _PER_FURTHER_SERVICE * further_services * pl.col("trust")).max()
    breadth = (pl.col("peer").filter(weight >= FAINT).n_unique() / pl.max("usual_targets")).log(2).clip(0)
    further_hops = pl.col("path").list.len().filter(weight >= FAINT).max().fill_null(2) - 2
    strength = strongest + breadth + _PER_FURTHER_HOP * further_hops
    # Where nothing says what is new, desktops and shells may be an administrator at work.
    may_be_work = ~is_new & (further_hops == 0) & pl.col("service").is_in(["rdp", "ssh", "vnc"]).all()
    is_lone = ~is_new & (pl.len() == 1) & ~(pl.col("to_workstation") | (further_services > 0)).any()
    highest = pl.when(is_lone).then(TOP_OF_FAINT).when(may_be_work | pl.first("is_deployment")).then(TOP_OF_MEDIUM)
    return pl.min_horizontal(strength, highest)


def _explanation(episode: Mapping[str, Any]) -> Explanation:
    moves = [member["own"] for member in episode["members"]]
    targets = list(dict.fromkeys(move["peer"] for move in moves))
    services = listed(sorted({name.upper() for move in moves for name in move["services"]}))
    chain = max((move["path"] for move in moves), key=len)
    moved = size(sum(move["bytes"] for move in moves))
    parts = [f"reached {listed(targets, _HOSTS_SHOWN)} by {services} within {span_of(episode)}, moving {moved}"]
    if workstations := len({move["peer"] for move in moves if move["to_workstation"]}):
        parts.append(
            "that is a workstation" if len(targets) == 1 else f"{counted(workstations, 'workstation')} among them"
        )
    if any(move["was_seen"] for move in moves):
        parts.append("the training logs have this once")
    elif all(move["is_new"] for move in moves):
        parts.append("never seen before")
    if episode["is_deployment"]:
        parts.append("it may be a deployment, as it comes from no workstation")
    reasons = ["; ".join(parts)]
    if len(chain) > 2:
        reasons.insert(0, f"went from host to host: {' > '.join(chain)}")
    return Explanation(reasons, evidence_of(targets=len(targets), hops=len(chain) - 1))

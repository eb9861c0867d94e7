"""A host tries a login service again and again, or on host after host. It is answered, but not let in."""

import polars as pl

from flowvane.detections.counting import CountingDetection, Floor, Rule
from flowvane.detections.interface import Guide
from flowvane.detections.signals import FLOWS_PER_PEER, HAS_A_PASSWORD, IS_LOGIN, PEERS, Signal
from flowvane.history.profile import LearnedFrom

_ATTEMPTS = "flows per host to {service}"
_IS_TRYING = IS_LOGIN & ~HAS_A_PASSWORD
_IS_MAILBOX = pl.col("service").eq_missing("mailbox")


def _rule(signal: Signal, floor: Floor, counted: str, where: pl.Expr) -> Rule:
    # Every PC of an office may poll its file server with connections as small as a failed login.
    return Rule(signal, floor, counted, where, learned_from=LearnedFrom.CROWD)


class PasswordGuessing(CountingDetection):
    name = "password guessing"
    techniques = ("T1110",)
    guide = Guide(
        (
            "Check the server's log for the accounts that were tried, and for a login that worked.",
            "One account that fails at a steady pace is often a service with an old password.",
            "Look for a long or large flow at the end: it may be the guess that was right.",
        ),
    )
    rules = (
        _rule(FLOWS_PER_PEER, Floor(per_minute=8, per_hour=25), _ATTEMPTS, _IS_TRYING & ~_IS_MAILBOX),
        # A mail client may look into an empty mailbox once a minute.
        _rule(FLOWS_PER_PEER, Floor(per_minute=8, per_hour=40), _ATTEMPTS, _IS_TRYING & _IS_MAILBOX),
        _rule(PEERS, Floor(per_minute=8, per_hour=15), "hosts tried on {service}", _IS_TRYING),
    )

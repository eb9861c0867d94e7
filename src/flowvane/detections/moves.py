"""Which connections between home hosts may be lateral movement, and how much each says by itself."""

from datetime import timedelta

import polars as pl

from flowvane.detections.interface import Context
from flowvane.detections.polling import fewest_polled, polled_pairs
from flowvane.history.history import History
from flowvane.history.internal import BRIEF, FAILED, INTERNAL, PAIR, SESSION, known_in
from flowvane.history.roles import began_late, browsing_hosts, shared_services
from flowvane.history.services import ADMINISTRATION, SHELLS

_TO_A_WORKSTATION = 3.5
_SHELL_ON_A_SERVER = 2.0
_FILES_ON_A_SERVER = 1.5
_SHELL_ON_A_SHARED_SERVER = 0.1
_NEW = 0.8
# Factors.
_BRIEF = 0.5
_SEEN_ONCE_IN_TRAINING = 0.6
_BY_AN_ADMINISTRATOR = 0.2
_SHARES_BETWEEN_WORKSTATIONS = 0.6  # Even an administrator seldom needs them.

_HABIT_IN_TRAINING = timedelta(hours=20)  # So it was on two days, at least.
_HABIT_SINCE = timedelta(hours=44)
_SMALLEST_BACKUP_BYTES = 1e9
# More of these brief visits are password guessing.
_SMALLEST_VISIT_BYTES, _MOST_VISITS, _MOST_HOSTS_VISITED = 2_000, 3, 9

_SPAN = pl.col("last_seen") - pl.col("first_seen")
_IS_ADMINISTRATION = pl.col("service").is_in(ADMINISTRATION)
_IS_SHELL = pl.col("service").is_in(SHELLS)
_SERVER = ["peer", "port"]


def moves_of(history: History, context: Context) -> pl.DataFrame:
    """Rows of INTERNAL. These columns are added:

    weight         the score of this move alone
    trust          the factor by which its client's past has lowered that
    usual_targets  how many hosts the client administers by habit, or 1
    services       all those of administration that the pair has begun to use, with their `ports`
    is_new, was_seen, to_workstation, from_workstation
    """
    internal = history.read(INTERNAL)
    administration = internal.filter(_IS_ADMINISTRATION, pl.col("outcome") != FAILED)
    if administration.is_empty():
        return administration
    known = known_in(context.past)
    answered = pl.concat([internal.filter(pl.col("outcome") != FAILED).select(known.columns), known])
    browsing = browsing_hosts(history)
    shared = shared_services(answered, browsing).with_columns(is_shared=True)
    members = pl.concat([browsing, answered.filter(service="kerberos")["host"]])
    workstations = members.filter(~members.is_in(shared["peer"].implode())).implode()
    administration = administration.with_columns(
        is_new=began_late(history, context.past_days),
        to_workstation=pl.col("peer").is_in(workstations),
        from_workstation=pl.col("host").is_in(browsing.implode()) & pl.col("host").is_in(workstations),
    )
    begun = administration.join(known, on=PAIR, how="anti").join(shared, on=_SERVER, how="anti")

    sessions, trained = administration.filter(outcome=SESSION), known.filter(_IS_ADMINISTRATION, outcome=SESSION)
    of_old = sessions.filter(~pl.col("is_new")).select(known.columns)
    habits = [of_old.filter(_SPAN >= _HABIT_SINCE), trained.filter(_SPAN >= _HABIT_IN_TRAINING)]
    polled = polled_pairs(history, fewest_polled(context))
    # Not all of a new monitor's checks have come round often enough yet.
    habits.append(
        administration.join(polled, on=["host", "peer"], how="semi").join(polled, on=["host", "port"], how="semi")
    )
    administrators = _administrators(pl.concat([trained, of_old]).join(shared, on=_SERVER, how="anti"), context)
    moves = (
        pl.concat([sessions, _brief_visits(begun)])
        .join(pl.concat(each.select(PAIR) for each in habits), on=PAIR, how="anti")
        .join(shared, on=_SERVER, how="left")
        .filter(_IS_SHELL | pl.col("is_shared").is_null())
        .join(administrators, on=["host", "service"], how="left")
        .join(trained.select(*PAIR, was_seen=True), on=PAIR, how="left")
        .join(_services_of(begun), on=["host", "peer"], how="left")
        .with_columns(first_seen=pl.min_horizontal("first_seen", "began"))
        .sort("first_seen", *PAIR)
    )
    is_pairs_first_session = pl.struct("host", "peer").is_first_distinct() & (pl.col("outcome") == SESSION)
    return _weighed(moves).with_columns(
        pl.col("usual_targets").fill_null(1),
        ports=pl.concat_list("port", pl.col("ports").fill_null([])),
        services=pl.col("services").fill_null([]).list.set_union(pl.concat_list(pl.col("service").cast(pl.String))),
        flows=pl.col("flows") + pl.col("brief_flows").fill_null(0) * is_pairs_first_session,
    )


def _brief_visits(begun: pl.DataFrame) -> pl.DataFrame:
    """One command on a workstation may move no more than a failed login does."""
    tries = begun.join(begun.filter(outcome=SESSION), on=["host", "peer"], how="anti").filter(
        pl.col("peer").n_unique().over("host") <= _MOST_HOSTS_VISITED
    )
    return tries.filter(
        "is_new",
        "to_workstation",
        pl.col("flows") <= _MOST_VISITS,
        pl.col("bytes") >= _SMALLEST_VISIT_BYTES * pl.col("flows"),
    )


def _administrators(sessions: pl.DataFrame, context: Context) -> pl.DataFrame:
    """Each `host` and `service` that goes to machines that few others use, on more days than one."""
    by_host = sessions.group_by("host", "service").agg(
        pl.min("first_seen"), pl.max("last_seen"), usual_targets=pl.n_unique("peer")
    )
    habit = _HABIT_IN_TRAINING if context.past_days else _HABIT_SINCE
    return by_host.filter(_SPAN.ge(habit)).drop("first_seen", "last_seen")


def _services_of(begun: pl.DataFrame) -> pl.DataFrame:
    """To run a program on another Windows host takes several, and some of those connections are brief."""
    return begun.group_by("host", "peer").agg(
        services=pl.col("service").cast(pl.String).unique(),
        ports=pl.col("port").unique().sort(),
        began=pl.min("first_seen"),
        brief_flows=pl.col("flows").filter(outcome=BRIEF).sum(),
    )


def _weighed(moves: pl.DataFrame) -> pl.DataFrame:
    by_target = (
        pl.when("is_shared")
        .then(_SHELL_ON_A_SHARED_SERVER)
        .when("to_workstation")
        .then(_TO_A_WORKSTATION)
        .when(_IS_SHELL, pl.col("bytes") < _SMALLEST_BACKUP_BYTES)
        .then(_SHELL_ON_A_SERVER)
        .otherwise(_FILES_ON_A_SERVER)
    )
    by_age = pl.when("was_seen").then(_SEEN_ONCE_IN_TRAINING * by_target).otherwise(by_target + _NEW * pl.col("is_new"))
    trust = (
        pl.when(pl.col("usual_targets").is_null())
        .then(1.0)
        .when(~_IS_SHELL, "from_workstation", "to_workstation")
        .then(_SHARES_BETWEEN_WORKSTATIONS)
        .otherwise(_BY_AN_ADMINISTRATOR)
    )
    return moves.with_columns(trust=trust, weight=by_age * trust * pl.when(outcome=BRIEF).then(_BRIEF).otherwise(1))

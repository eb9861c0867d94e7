"""All of training: the hosts' behaviour, then the detector, then how many incidents the logs themselves make."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np
import polars as pl

from flowvane.detector.classes import Labels
from flowvane.detector.detector import Detector
from flowvane.detector.options import TrainOptions
from flowvane.detector.training import fit_detector
from flowvane.errors import InputError
from flowvane.features.networks import find_home
from flowvane.formats.corpus import Corpus, Pieces
from flowvane.incidents.acts import acts_of, has_hosts
from flowvane.incidents.behaviour import Profile
from flowvane.incidents.budget import KEPT_SCORES
from flowvane.incidents.census import HOUR, Census
from flowvane.incidents.watch import Watch


def learn(corpus: Corpus, options: TrainOptions) -> Detector:
    flows, labels = corpus.sample, Labels.of(corpus, options)
    if not has_hosts(flows):
        if options.home_net:
            raise InputError("--home-net is for a sensor's flows, with time, src_ip and dst_ip; leave it out")
        return fit_detector(corpus, labels, options)
    home = find_home(flows, options.home_net)
    everyday = partial(_unaccused, labels)
    census = Census.merged(
        corpus.each(lambda pieces: Census.of(acts_of(piece, home) for piece in everyday(pieces)), "Counting per host")
    )
    assert census is not None, "labels that accuse every flow have been refused"
    profile = Profile.of(census)
    suspect = _suspect(acts_of(flows, home), profile.past_usual(census.peaks), labels.numbers(flows) <= 0)
    detector = fit_detector(corpus, labels, options, home, suspect)

    detector.training["hosts"] = hosts = {
        "profile": asdict(profile),
        "days": census.days,
        "suspect_flows": int(suspect.sum()),
    }
    scores = corpus.each(partial(_incident_scores, detector, everyday), "Counting incidents")
    hosts["scores"] = sorted((score for some in scores for score in some), reverse=True)[: KEPT_SCORES + 1]
    return detector


def _unaccused(labels: Labels, pieces: Pieces) -> Pieces:
    return filter(len, (piece.filter(labels.numbers(piece) <= 0) if labels.has_attacks else piece for piece in pieces))


def _incident_scores(detector: Detector, everyday: Callable[[Pieces], Pieces], pieces: Pieces) -> list[float]:
    watch = Watch(detector, threshold=np.inf)
    for piece in everyday(pieces):
        watch.see(piece)
    return watch.episodes()["score"].head(KEPT_SCORES + 1).to_list() if watch.tally.flows else []


def _suspect(acts: pl.DataFrame, loud: pl.DataFrame, unaccused: np.ndarray) -> np.ndarray:
    """Flows like those that took their host past the usual in that hour, and probes of ports that never answer."""
    hours = loud.select(pl.struct("host", "hour", "key")).to_series().unique().implode()
    per_port = pl.struct("host", HOUR, key="service_key").is_in(hours)
    per_host = pl.struct("host", HOUR, key=pl.lit(-1, pl.Int64)).is_in(hours) & pl.col("failed")
    stray = pl.col("probe") & pl.col("probe").all().over("peer", "service_key")
    suspect = np.zeros(acts.height, bool)
    suspect[unaccused] = acts.filter(unaccused).select(stray | per_port | per_host).to_series().to_numpy()
    return suspect

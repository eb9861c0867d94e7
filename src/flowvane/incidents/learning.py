"""All of training: the hosts' behaviour, then the detector, then how many incidents the logs themselves make."""

from dataclasses import asdict

import numpy as np
import polars as pl

from flowvane.detector.classes import Labels
from flowvane.detector.detector import Detector
from flowvane.detector.options import TrainOptions
from flowvane.detector.training import fit_detector
from flowvane.errors import InputError
from flowvane.features.networks import find_home
from flowvane.formats.account import Account
from flowvane.incidents.acts import acts_of, has_hosts
from flowvane.incidents.behaviour import BATCH_ROWS, Profile, in_batches
from flowvane.incidents.budget import KEPT_SCORES
from flowvane.incidents.watch import Watch
from flowvane.incidents.windows import SECONDS


def learn(flows: pl.DataFrame, accounts: list[Account], options: TrainOptions) -> Detector:
    labels = Labels.of(flows, accounts, options)
    if not has_hosts(flows):
        if options.home_net:
            raise InputError("--home-net is for a sensor's flows, with time, src_ip and dst_ip; leave it out")
        return fit_detector(flows, labels, accounts, options)
    home = find_home(flows, options.home_net)
    unaccused = np.flatnonzero(labels.y <= 0)
    everyday = flows[unaccused]
    acts = acts_of(everyday, home)
    read = pl.concat(in_batches(acts))
    profile = Profile.of(acts, read)
    suspect = np.zeros(flows.height, bool)
    suspect[unaccused] = _suspect(acts, profile.beyond(read))
    detector = fit_detector(flows, labels, accounts, options, home, suspect)

    # Ten-minute slots, so that neither a gap between logs nor one wild timestamp stretches the span.
    slots = acts["time"].dt.truncate("10m").value_counts()["count"].to_numpy()
    days = float((slots >= np.median(slots) / 50).sum() / 144)
    detector.training["hosts"] = hosts = {"profile": asdict(profile), "days": days, "suspect_flows": int(suspect.sum())}
    watch = Watch(detector, threshold=np.inf)
    for batch in everyday.iter_slices(BATCH_ROWS):
        watch.see(batch)
    hosts["scores"] = watch.episodes()["score"].head(KEPT_SCORES + 1).to_list()
    return detector


def _suspect(acts: pl.DataFrame, beyond: pl.DataFrame) -> np.ndarray:
    """Flows in a window that went beyond the usual, from its first flow on, and probes of ports that never answer."""
    suspect = acts.select(pl.col("probe") & pl.col("probe").all().over("peer", "service_key")).to_series().to_numpy()
    for window, seconds in SECONDS.items():
        slot = (pl.col("time").dt.epoch("s") // seconds).alias("slot")
        loud = beyond.filter(window=window).select(pl.struct("host", slot, "key")).to_series().unique().implode()
        per_port = pl.struct("host", slot, key="service_key").is_in(loud)
        per_host = pl.struct("host", slot, key=pl.lit(-1, pl.Int64)).is_in(loud) & pl.col("failed")
        suspect = suspect | acts.select(per_port | per_host).to_series().to_numpy()
    return suspect

"""The list of detections."""

from dataclasses import replace

from flowvane.detections.address_scan import AddressScan
from flowvane.detections.beacon import Beacon
from flowvane.detections.crowd_flood import CrowdFlood
from flowvane.detections.departure import Departure
from flowvane.detections.dns_tunnel import DnsTunnel
from flowvane.detections.exfiltration import Exfiltration
from flowvane.detections.fan_out import FanOut
from flowvane.detections.flood import Flood
from flowvane.detections.generated_domains import GeneratedDomains
from flowvane.detections.interface import Context, Detection, DetectionSet, Guide, Scope
from flowvane.detections.known_bad import KnownBad
from flowvane.detections.known_class import KnownClass
from flowvane.detections.lateral_movement import LateralMovement
from flowvane.detections.long_connection import LongConnection
from flowvane.detections.novel import Novel
from flowvane.detections.outage import Outage
from flowvane.detections.password_guessing import PasswordGuessing
from flowvane.detections.polling import Polling
from flowvane.detections.port_scan import PortScan
from flowvane.detections.slow_guessing import SlowGuessing
from flowvane.detections.slow_scan import SlowAddressScan, SlowPortScan
from flowvane.detections.spam import Spam
from flowvane.detections.stray_probes import StrayProbes
from flowvane.history.tables import Table

# Where two of one scope find the same flow with the same strength, the earlier one gets it.
# Of those that judge the history, a later one may cover an earlier one.
DETECTIONS: list[type[Detection]] = [
    AddressScan,
    Spam,
    PortScan,
    FanOut,
    PasswordGuessing,
    Flood,
    Novel,
    StrayProbes,
    KnownClass,
    Beacon,
    LongConnection,
    DnsTunnel,
    GeneratedDomains,
    KnownBad,
    SlowPortScan,
    SlowAddressScan,
    SlowGuessing,
    LateralMovement,
    Exfiltration,
    CrowdFlood,
    Polling,
    Outage,
    Departure,
]


def create_detections(context: Context | None = None, of_history: bool = True) -> DetectionSet:
    """All that can run with what is given. Without `of_history`, only those that judge each batch as it comes."""
    claiming = [detection for detection in DETECTIONS if detection.scope != Scope.HISTORY]
    context = replace(context or Context(), taken_names=[detection.name for detection in claiming])
    chosen = DETECTIONS if of_history else claiming
    return DetectionSet(detection(context) for detection in chosen if detection.can_run(context))


def guide_of(kind: str) -> Guide:
    """A kind that no detection is named after is a class of a model."""
    return next((detection.guide for detection in DETECTIONS if detection.name == kind), KnownClass.guide)


def kind_names() -> list[str]:
    return list(dict.fromkeys(detection.name for detection in DETECTIONS))


def learned_tables() -> dict[str, Table]:
    """Those that a model keeps, by their names."""
    return {table.name: table for detection in DETECTIONS for table in detection.learns}

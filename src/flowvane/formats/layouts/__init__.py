"""The table layouts that flowvane knows."""

from collections.abc import Sequence

from flowvane.formats.columns import key
from flowvane.formats.layouts.argus import ARGUS
from flowvane.formats.layouts.aws_vpc import AWS_VPC
from flowvane.formats.layouts.base import PLAIN, Layout
from flowvane.formats.layouts.converted import CONVERTED
from flowvane.formats.layouts.kdd import KDD99, NSL_KDD
from flowvane.formats.layouts.nfdump import NFDUMP
from flowvane.formats.layouts.research import CICFLOWMETER, CIDDS, NF_SETS, TON_IOT
from flowvane.formats.layouts.unsw import UNSW, UNSW_RAW
from flowvane.formats.layouts.zeek import ZEEK

_RESEARCH = (NSL_KDD, KDD99, UNSW, UNSW_RAW, CIDDS, TON_IOT, NF_SETS, CICFLOWMETER)
LAYOUTS = (*_RESEARCH, ZEEK, ARGUS, *NFDUMP, AWS_VPC, CONVERTED, PLAIN)


def layout_of(columns: Sequence[str]) -> Layout:
    keys = set(map(key, columns))
    return next(layout for layout in LAYOUTS if layout.matches(keys))


def headerless_names(cells: Sequence[str]) -> Sequence[str] | None:
    """The columns of a known file without a header, if `cells` is one of its rows."""
    return next((names for layout in LAYOUTS if layout.headerless and (names := layout.headerless(cells))), None)

"""The table layouts that flowvane knows."""

from collections.abc import Sequence

from flowvane.formats.layouts.base import PLAIN, Layout
from flowvane.formats.layouts.kdd import KDD99, NSL_KDD
from flowvane.formats.layouts.research import CIDDS, NF_SETS, TON_IOT
from flowvane.formats.layouts.unsw import UNSW, UNSW_RAW

LAYOUTS = (NSL_KDD, KDD99, UNSW, UNSW_RAW, CIDDS, TON_IOT, NF_SETS, PLAIN)


def layout_of(columns: Sequence[str]) -> Layout:
    return next(layout for layout in LAYOUTS if layout.matches(columns))


def headerless_names(cells: Sequence[str]) -> Sequence[str] | None:
    """The columns of a known file without a header, if `cells` is one of its rows."""
    return next((names for layout in LAYOUTS if layout.headerless and (names := layout.headerless(cells))), None)

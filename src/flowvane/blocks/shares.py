"""The input in shares, each kept by whoever works on it. Here that is this process; `cluster.py` has the other kind."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


class Shares:
    """A function is given a share and its place among them."""

    remote = False

    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def at(self, place: int, function: Callable[[Any, int], Any]) -> Any:
        return function(self._items[place], place)

    def each(self, function: Callable[[Any, int], Any]) -> Iterator[Any]:
        """The results, in the order of the shares. Only these travel, so they should be small."""
        return (self.at(place, function) for place in range(len(self)))

    def derive(self, function: Callable[[Any, int], Any]) -> "Shares":
        """New shares, each of which stays where it is made."""
        return Shares(list(self.each(function)))

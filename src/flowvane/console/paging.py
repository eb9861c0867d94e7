"""One page of a long list."""

from typing import NamedTuple

from flask import request

from flowvane.errors import FlowvaneError

_MOST_DIGITS = 15


class Page(NamedTuple):
    argument: str
    """The name of its number in the URL."""
    number: int
    size: int
    total: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.offset + self.size, self.total)


def page_of(total: int, size: int, argument: str = "page") -> Page:
    """Past the end it is the last one, as a list shrinks while it is worked on."""
    wanted = whole_number(request.args.get(argument) or "1", "the page")
    return Page(argument, max(1, min(wanted, -(-total // size))), size, total)


def whole_number(text: str, what: str) -> int:
    if not text.isdecimal() or len(text) > _MOST_DIGITS:
        raise FlowvaneError(f"{what} is {text!r}; give a whole number")
    return int(text)

"""What the templates can call. All text that they print is escaped, and has its control characters spelled out."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from flask import request
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from flowvane import __version__, wording
from flowvane.console import context, status
from flowvane.outputs import incident_wording
from flowvane.schema.incidents import VARIOUS_HOSTS
from flowvane.store.verdicts import LONGEST_NOTE


def prepare_templates(templates: Environment) -> None:
    templates.finalize = _spelled_out
    templates.undefined = StrictUndefined
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters.update(
        minute=minute,
        second=second,
        sentence=sentence,
        size=wording.size,
        number=wording.rounded,
        counted=wording.counted,
        seconds=wording.seconds,
    )
    templates.globals.update(
        words=incident_wording,
        version=__version__,
        VARIOUS_HOSTS=VARIOUS_HOSTS,
        LONGEST_NOTE=LONGEST_NOTE,
        url_with=url_with,
        this_page=context.this_page,
        take_message=context.take_message,
        overview=status.overview,
    )


def _spelled_out(value: object) -> object:
    is_raw = isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable()
    return wording.plain(value) if is_raw else value


def second(moment: datetime | str) -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def minute(moment: datetime | str) -> str:
    return second(moment)[:-3]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def url_with(**changes: object) -> str:
    """This page, with some of its arguments changed. None removes one."""
    arguments = {name: value for name, value in {**request.args, **changes}.items() if value and name != "keep"}
    return f"{request.path}?{urlencode(arguments)}".removesuffix("?")

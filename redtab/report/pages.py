"""Filling the HTML templates. Everything is escaped unless a template says otherwise."""

import base64
import re
from dataclasses import replace
from typing import Any

import jinja2
from markupsafe import Markup, escape

from redtab import __version__
from redtab.core.estimates import Estimate
from redtab.core.exhibits import Branch, Chart
from redtab.report.figures import Picture, render
from redtab.report.text import number, text_rows


def describe(picture: Picture) -> str:
    """A picture's alternative text."""
    if isinstance(picture, Branch):
        return "A decision tree"
    return picture.title if isinstance(picture, Chart) else "; ".join(c.title for c in picture)


def fill(template: str, **values: Any) -> str:
    """One self-contained page from `templates/`."""
    return _TEMPLATES.get_template(template).render(version=__version__, **values)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("redtab.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["estimate"] = lambda value: isinstance(value, Estimate)
_TEMPLATES.filters.update(
    describe=describe,
    number=number,
    svg=render,
    svg_address=lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg).decode(),
    text_rows=text_rows,
    span=lambda estimate: replace(estimate, count=None),
    with_code=lambda text: Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text)))),
)

"""Filling the HTML templates. Everything is escaped unless a template says otherwise."""

import base64
import functools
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


def fill(template: str, **values: Any) -> str:
    """One self-contained page from `templates/`."""
    return _environment().get_template(template).render(version=__version__, **values)


def describe(picture: Picture) -> str:
    """A picture's alternative text."""
    if isinstance(picture, Branch):
        return "A decision tree"
    return picture.title if isinstance(picture, Chart) else "; ".join(c.title for c in picture)


def _svg_address(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _span(estimate: Estimate) -> Estimate:
    return replace(estimate, count=None)


def _with_code(text: str) -> str:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("redtab.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        describe=describe,
        number=number,
        svg=render,
        svg_address=_svg_address,
        text_rows=text_rows,
        span=_span,
        with_code=_with_code,
    )
    environment.tests.update(estimate=lambda value: isinstance(value, Estimate))
    return environment

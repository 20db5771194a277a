"""Figures and users' text as people read them, in a terminal or in HTML."""

from collections.abc import Iterable, Mapping
from html import escape

import numpy as np
import pandas as pd

_NOTEBOOK_STYLE = (
    "<style>.gpdask th, .gpdask td {text-align: left !important; padding: .3em .6em} "
    ".gpdask .number {text-align: right !important} .gpdask p {max-width: 50em} "
    ".gpdask summary {cursor: pointer; display: list-item}</style>"
)


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def figure(value: float, sign: str = "-", digits: int = 3) -> str:
    return "-" if np.isnan(value) else f"{value:{sign}z.{digits}f}"


def decimals_for(size: float) -> int:
    """Three, or as many as show two digits of a figure this small."""
    return max(3, 1 - int(np.floor(np.log10(size)))) if 0 < size < 1 else 3


def cell_text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return figure(value, digits=decimals_for(abs(value)))
    return "-" if value is None or value is pd.NA else str(value)


def html_text(text: object) -> str:
    return escape(printable(text))


def html_table(frame: pd.DataFrame) -> str:
    """A DataFrame without its index, and without columns that are empty."""
    frame = frame.dropna(axis=1, how="all")
    kinds = [' class="number"' if dtype.kind in "fiu" else "" for dtype in frame.dtypes]

    def row(tag: str, texts: Iterable[str]) -> str:
        cells = zip(kinds, map(html_text, texts), strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{text}</{tag}>' for kind, text in cells)}</tr>"

    head = row("th", (str(name).replace("_", " ") for name in frame))
    body = "\n".join(row("td", map(cell_text, cells)) for cells in frame.astype(object).to_numpy())
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def html_facts(facts: Mapping[str, object]) -> str:
    rows = (f"<tr><th>{html_text(k)}</th><td>{html_text(v)}</td></tr>" for k, v in facts.items())
    return f"<table>{''.join(rows)}</table>"


def html_paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{html_text(text)}</p>" for text in texts)


def html_details(summary: str, *parts: str, is_open: bool = False) -> str:
    """`parts` are HTML, which the reader can fold away."""
    heading = f"<summary>{html_text(summary)}</summary>"
    return f"<details{' open' * is_open}>{heading}{''.join(parts)}</details>"


def notebook_card(title: str, *parts: str) -> str:
    """`parts` are HTML. The classes keep a notebook from reading names with $ as formulas."""
    content = f"{_NOTEBOOK_STYLE}<strong>{html_text(title)}</strong>{''.join(parts)}"
    return f'<div class="gpdask tex2jax_ignore mathjax_ignore">{content}</div>'

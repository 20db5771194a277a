"""What all figures share: axes, colours, and users' names as labels."""

from collections.abc import Iterable
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from gpdask.display import printable
from gpdask.errors import InputError, among, listing

# From Okabe and Ito's palette, which the colour-blind can tell apart.
BLUE, GREEN, RED, ORANGE, _, SKY = SERIES = (
    "#0072b2",
    "#009e73",
    "#d55e00",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
GREY, FAINT, MARGIN = "#666666", "#dddddd", "#dff1ea"
ROW_INCHES = 0.24
MOST_VECTOR_POINTS = 300

_LONGEST_LABEL = 56


class Elastic(Figure):
    """A figure that takes the size that its plot asks for. Its labels lie outside."""


def canvas(ax: Axes | None, width: float, height: float, names: Iterable[object] = ()) -> Axes:
    """The size, in inches, is that of the plot alone. `names` will stand beside it."""
    if ax is None:
        from matplotlib import pyplot  # It picks a backend for the screen, which pages do not need.

        room = 0.085 * max((len(label(name)) for name in names), default=0)
        _, ax = pyplot.subplots(figsize=(width + room + 1.8, height + 1.4), layout="constrained")
    elif isinstance(ax.figure, Elastic):
        ax.figure.set_size_inches(width, height)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(name: object) -> str:
    """Users' text, short enough to fit, and never read as a formula."""
    text, half = printable(name), _LONGEST_LABEL // 2
    return (text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}").replace("$", r"\$")


def rows(ax: Axes | None, names: Iterable[object], width: float = 3.4) -> Axes:
    """Axes with a row for each name, from 0 at the top."""
    names = list(names)
    ax = canvas(ax, width, ROW_INCHES * (len(names) + 1), names)
    ax.set_yticks(range(len(names)), map(label, names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def headline(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", y=1, fontsize="medium", fontweight="bold")


def side_note(ax: Axes, row: float, text: str, colour: str = GREY) -> None:
    place = ax.get_yaxis_transform()
    ax.text(1.02, row, text, transform=place, color=colour, va="center", fontsize="small")


def shade_margin(ax: Axes, margin: float | None, along: Literal["x", "y"]) -> str:
    """Mark zero and the margin around it, and give the words for the axis."""
    line, span = (ax.axvline, ax.axvspan) if along == "x" else (ax.axhline, ax.axhspan)
    line(0, color=GREY, linewidth=0.8, zorder=1)
    if margin is None:
        return ""
    span(-margin, margin, color=MARGIN, linewidth=0, zorder=0)
    return f"\nShaded: the margin of ±{margin:g}"


def colour_key(ax: Axes, image: ScalarMappable, text: str, **options: Any) -> None:
    inches = ax.bbox.width / ax.figure.dpi
    place = ax.inset_axes((1 + 0.12 / inches, 0, 0.12 / inches, 1))
    ax.figure.colorbar(image, cax=place, label=text, **options)


def chosen(kind: str, name: object, choices: Iterable[Any]) -> Any:
    """The one of this name, or without a name the only one."""
    distinct = list(dict.fromkeys(choices))
    if name is None and len(distinct) != 1:
        raise InputError(f"Name one {kind} with {kind}=. Choose from {listing(distinct, 20)}.")
    return distinct[0] if name is None else among(kind, [name], distinct)[0]

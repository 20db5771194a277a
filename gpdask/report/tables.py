"""Plain-text tables, which read the same in a terminal, a log and an e-mail."""

from collections.abc import Container, Iterable, Sequence

import pandas as pd

from gpdask.display import cell_text, printable


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Container[int]
) -> list[str]:
    """Indented lines with aligned columns, of which those in `right` hold figures."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = [str.rjust if column in right else str.ljust for column in range(len(header))]
    return [
        "  "
        + "  ".join(
            align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def frame_table(frame: pd.DataFrame) -> list[str]:
    """A DataFrame without its index, and without columns that are empty."""
    frame = frame.dropna(axis=1, how="all")
    right = {i for i, name in enumerate(frame) if frame[name].dtype.kind in "fiu"}
    rows = ([cell_text(value) for value in row] for row in frame.astype(object).to_numpy())
    return table([str(name).replace("_", " ") for name in frame], rows, right)

"""Large text files, in pieces of whole lines that compiled code can read."""

import codecs
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpdask.errors import InputError
from gpdask.io.files import Location, bytes_on_disk, decoded, encoding_of, inflated, open_raw
from gpdask.numerics.arrays import Indices, Texts
from gpdask.numerics.text import NEWLINE, PADDING, RETURN, Bytes, gather_cells, line_ends

MOST_LINE_BYTES = 2**28
_PIECE_BYTES = 2**22
_SAMPLE_BYTES = 2**12


@dataclass(frozen=True)
class Piece:
    origin: str
    text: Bytes
    spans: Indices
    """Lines x (start, stop), without the line ends."""
    first: int
    """The number of the first line in the file."""

    def __len__(self) -> int:
        return len(self.spans)

    def place(self, row: int) -> str:
        return f"{self.origin}, line {self.first + row}"

    def decode(self, start: int, stop: int) -> str:
        return decoded(self.text[start:stop].tobytes(), self.origin)

    def line(self, row: int) -> str:
        return self.decode(*self.spans[row])

    def column(self, edges: Indices, column: int) -> Texts:
        cells = decoded(gather_cells(self.text, edges, column).tobytes(), self.origin)
        return np.fromiter(cells.replace('""', '"').split("\n"), object, len(edges))


class TextFile:
    """One pass over a file, with a look at its opening lines first."""

    def __init__(self, origin: str, pieces: Iterator[Piece]) -> None:
        self.origin = origin
        self._pieces = pieces
        self._seen: list[Piece] = []

    @classmethod
    def open(cls, location: Location, report: Callable[[float], None] | None = None) -> "TextFile":
        def pieces() -> Iterator[Piece]:
            with open_raw(location) as file, inflated(file, location) as stream:
                size = bytes_on_disk(location)
                for piece in _pieces(stream, str(location)):
                    if report and size:
                        report(file.tell() / size)
                    yield piece

        return cls(str(location), pieces())

    @classmethod
    def of(cls, origin: str, stream: io.IOBase) -> "TextFile":
        return cls(origin, _pieces(stream, origin))

    def opening(self) -> Iterator[str]:
        """The lines from the first on, for as long as the caller wants them."""
        position = 0
        while position < len(self._seen) or self._see_more():
            piece, position = self._seen[position], position + 1
            yield from map(piece.line, range(len(piece)))

    def _see_more(self) -> bool:
        piece = next(self._pieces, None)
        self._seen += [] if piece is None else [piece]
        return piece is not None

    def pieces(self, first_line: int) -> Iterator[Piece]:
        while self._seen:
            piece = self._seen.pop(0)
            if (skipped := max(first_line - piece.first, 0)) < len(piece):
                yield replace(piece, spans=piece.spans[skipped:], first=piece.first + skipped)
        yield from self._pieces


def _pieces(stream: Any, origin: str) -> Iterator[Piece]:
    sample = stream.read(_SAMPLE_BYTES)
    read_into = stream.readinto
    if b"\0" in sample:  # In the other encodings, only the names need decoding.
        decoder = codecs.getincrementaldecoder(encoding_of(sample, origin))()
        sample = decoder.decode(sample).encode()

        def read_into(space: Bytes) -> int:
            data = decoder.decode(stream.read(len(space) // 2)).encode()
            space[: len(data)] = np.frombuffer(data, np.uint8)
            return len(data)

    left, first, newline = np.frombuffer(sample.removeprefix(codecs.BOM_UTF8), np.uint8), 1, 0
    while True:
        room = max(_PIECE_BYTES, len(left))
        text = np.empty(len(left) + room + 1 + PADDING, np.uint8)
        text[: len(left)] = left
        count = read_into(text[len(left) : len(left) + room])
        size = len(left) + count
        text[size : size + 1 + PADDING] = 0
        newline = newline or _newline_of(text, size, is_all=not count)
        if not count:
            text[size], size = newline, size + 1
        ends = line_ends(text, size, newline or NEWLINE)
        left = text[ends[-1] + 1 if len(ends) else 0 : size]
        if len(left) > MOST_LINE_BYTES:
            raise InputError(
                f"{origin}, line {first + len(ends)} is over {MOST_LINE_BYTES:,} bytes long, which "
                "is the limit. Write the markers in rows."
            )
        if len(ends) and (count or size > 1):
            starts = np.concatenate([[0], ends[:-1] + 1])
            stops = ends - ((text[ends - 1] == RETURN) & (ends > starts))
            yield Piece(origin, text, np.column_stack([starts, stops]), first)
            first += len(ends)
        if not count:
            return


def _newline_of(text: Bytes, size: int, is_all: bool) -> int:
    """The byte that ends lines, or 0 while the text does not show it."""
    if len(line_ends(text, size, NEWLINE)):
        return NEWLINE
    return RETURN if len(line_ends(text, size - 1, RETURN)) else NEWLINE * is_all

"""Reading chosen lines and markers from a chunked array of calls."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpdask.data.chunks import CallArray, read_chunk, require_unreplaced
from gpdask.errors import InputError
from gpdask.numerics.arrays import Calls, Indices
from gpdask.numerics.calls import take_lines

_BLOCK = 3500  # Markers. Many fewer would not repay a pass over the sums.


def cut_at_chunks(markers: Indices, chunk: int, parts: float) -> list[slice]:
    """Cut `markers` into this many runs at most, as even as cuts between chunks allow."""
    starts = np.concatenate([[0], np.flatnonzero(np.diff(markers // chunk)) + 1])
    part_of_start = starts * math.ceil(parts) // len(markers)
    cuts = starts[np.unique(part_of_start, return_index=True)[1]].tolist()
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(markers)])]


@dataclass(frozen=True)
class CallReader:
    """A handle on some calls: positions in a store, and none of its data."""

    array: CallArray
    lines: Indices
    markers: Indices

    def blocks(self) -> list[slice]:
        """Runs of `markers` that are worth reading at once, and decode no chunk twice."""
        return cut_at_chunks(self.markers, self.array.chunks[0], len(self.markers) / _BLOCK)

    def read(self, block: slice) -> Calls:
        height, width = self.array.chunks
        try:
            calls = _gather(
                self.markers[block],
                height,
                0,
                lambda row, markers: _gather(
                    self.lines,
                    width,
                    1,
                    lambda column, lines: self._pick(row, column, markers, lines),
                ),
            )
            require_unreplaced(self.array)
            return calls
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Calls could not be read from {self.array.store}: {error}. The store is damaged, "
                "or this worker cannot reach it. Import it again, to a disk that all workers share."
            ) from error

    def _pick(self, row: int, column: int, markers: Indices, lines: Indices) -> Calls:
        calls = read_chunk(self.array, row, column)
        calls = calls[markers[0] : markers[-1] + 1] if _is_run(markers) else calls[markers]
        return _take_lines(calls, lines)


def _gather(
    positions: Indices, chunk: int, axis: int, read: Callable[[int, Indices], Calls]
) -> Calls:
    """Join what `read(chunk number, positions in it)` gives, in the order of `positions`."""
    numbers = positions // chunk
    parts = [
        read(int(number), positions[numbers == number] % chunk) for number in np.unique(numbers)
    ]
    joined = parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
    if (np.diff(numbers) >= 0).all():
        return joined
    order = np.argsort(np.argsort(numbers, kind="stable"))
    return _take_lines(joined, order) if axis else joined[order]


def _take_lines(calls: Calls, lines: Indices) -> Calls:
    if _is_run(lines):
        return np.ascontiguousarray(calls[:, lines[0] : lines[-1] + 1])
    return take_lines(calls, lines)


def _is_run(positions: Indices) -> bool:
    return bool((np.diff(positions) == 1).all())

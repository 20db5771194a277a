"""The cells of a genotype table, read by looking their spellings up.

What a spelling means is decided in Python, once. The loops here stop at each one that is new.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from gpdask.numerics.arrays import MISSING, Calls, Indices
from gpdask.numerics.jit import compiled, inlined
from gpdask.numerics.text import (
    COMMA,
    PADDING,
    POINT,
    QUOTE,
    SPACE,
    Bytes,
    eight_bytes,
    find_byte,
    holds_nothing,
    matches,
    read_decimal,
    room_for,
    split_row,
    two_bytes,
)

Keys = NDArray[np.uint64]

SLOTS = 2**12
FREE = np.uint64(2**64 - 1)
WRONG_WIDTH = -1
NEW_PAIR = 254
_SLOT_SHIFT = np.uint64(64 - 12)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _short_key(word: np.uint64, length: int) -> np.uint64:
    return word & ((np.uint64(1) << np.uint64(8 * length & 63)) - np.uint64(1))


@inlined
def _home(key: np.uint64) -> np.uint64:
    return key * _GOLDEN >> _SLOT_SHIFT


@compiled
def find_slot(text: Bytes, start: int, stop: int, keys: Keys) -> tuple[np.uint64, np.uint64]:
    """The slot that holds a spelling, or is free for it, and its key: up to 7 bytes, or a hash."""
    key = _short_key(eight_bytes(text, start), min(stop - start, 7))
    for position in range(start + 7, stop):
        key = (key ^ key >> np.uint64(29)) * _GOLDEN + np.uint64(text[position])
    slot = _home(key)
    while keys[slot] != key and keys[slot] != FREE:
        slot = (slot + np.uint64(1)) % np.uint64(SLOTS)
    return slot, key


@compiled
def _read_cells(
    text: Bytes, edges: Indices, mark: int, keys: Keys, meanings: NDArray[Any], out: NDArray[Any]
) -> int:
    """The first cell with an unknown spelling, or the number of cells."""
    for cell in range(len(out)):
        start, stop = edges[cell] + 1, edges[cell + 1]
        if out.itemsize > 1:
            first = start
            while (first < stop) & ((text[first] == SPACE) | (text[first] == QUOTE)):
                first += 1
            value, end = read_decimal(text, first, mark)
            while (end < stop) & ((text[end] == SPACE) | (text[end] == QUOTE)):
                end += 1
            if end == stop and not np.isnan(value):
                out[cell] = value
                continue
        key = _short_key(eight_bytes(text, start), stop - start)
        slot = _home(key)
        if (keys[slot] != key) | (stop - start > 7):
            slot, key = find_slot(text, start, stop, keys)
            if keys[slot] != key:
                return cell
        out[cell] = meanings[slot]
    return len(out)


@compiled
def _read_short_cells(
    text: Bytes, start: int, stop: int, separator: int, pairs: Bytes, out: NDArray[Any]
) -> bool:
    """Read cells of two bytes at most, by the two bytes before each separator, if all are known."""
    cell, cells, before = np.uint64(0), np.uint64(len(out)), np.uint64(0)
    for base in range(start, stop + 1, PADDING):
        ends = matches(text, base, np.uint8(separator))
        inside = ~ends
        if stop - base < PADDING:
            last = np.uint64(1) << np.uint64(stop - base)
            ends, inside = ends & (last - np.uint64(1)) | last, inside & (last - np.uint64(1))
        if inside & (inside << 1 | before >> 63) & (inside << 2 | before >> 62):
            return False
        before = inside
        while ends:
            end = base + np.intp(trailing_zeros(ends))
            if cell == cells:
                return False
            out[cell] = pairs[two_bytes(text, int(end) - 2)]
            ends &= ends - np.uint64(1)
            cell += np.uint64(1)
    has_new = False
    for position in range(len(out)):
        has_new |= out[position] == NEW_PAIR
    return bool(cell == cells) and not has_new


@compiled
def read_rows(
    text: Bytes,
    spans: Indices,
    separator: int,
    keys: Keys,
    meanings: NDArray[Any],
    pairs: Bytes,
    labels: Indices,
    out: NDArray[Any],
) -> tuple[int, int, int, int]:
    """Fill `labels` with the edges of each row's first cells, and `out` with the other cells.

    Bytes in `out` are all looked up, and floats only if they are no plain numbers. The labels of a
    blank row are left alone. Returns the row that stopped the work, or the number of rows; then the
    column, start and stop of an unknown spelling, or WRONG_WIDTH and the row's number of cells.
    """
    lead = labels.shape[1] - 1
    width = lead + out.shape[1]
    edges, mark = room_for(width), POINT if separator == COMMA else COMMA
    for row in range(len(spans)):
        start, stop = spans[row, 0], spans[row, 1]
        edges[0] = start - 1
        is_short = (
            out.itemsize == 1
            and lead < width
            and not holds_nothing(text, start, min(start + 2, stop), separator)
            and find_byte(text, start, stop, separator, edges[1 : lead + PADDING]) >= lead
            and _read_short_cells(text, edges[lead] + 1, stop, separator, pairs, out[row])
        )
        count = width if is_short else split_row(text, start, stop, separator, edges)
        if count == 0:
            continue
        if count != width:
            return row, WRONG_WIDTH, count, 0
        for column in range(lead + 1):
            labels[row, column] = edges[column]
        if is_short:
            continue
        column = lead + _read_cells(text, edges[lead:], mark, keys, meanings, out[row])
        if column < width:
            return row, column, edges[column] + 1, edges[column + 1]
    return len(spans), 0, 0, 0


@compiled
def translate(codes: Bytes, used: Bytes, tables: Calls, table_of_row: Indices) -> Calls:
    """Row i's `used[k]` become `tables[table_of_row[i], k]`, and its other codes MISSING.

    A vectorised pass for each of a few codes beats looking every cell up.
    """
    out = np.empty(codes.shape, tables.dtype)
    for marker in range(len(codes)):
        row, target, table = codes[marker], out[marker], tables[table_of_row[marker]]
        target[:] = MISSING
        for number in range(len(used)):
            code, gain = used[number], table[number] - MISSING
            for line in range(len(row) if gain else 0):
                target[line] += gain * (row[line] == code)
    return out

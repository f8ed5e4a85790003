"""Columns that stay the same over stretches of rows, such as a location's id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Codes, Ints, Mask, NarrowInts, mask_of
from domain.compiled import kernel, step

COMPACT = pa.dictionary(pa.int32(), pa.string())

_ROWS_AT_ONCE = 16


@dataclass(frozen=True)
class Labels:
    labels: pa.Array
    ends: Ints
    """The row at which each label's stretch ends."""

    def spread(self, first: int, length: int, kind: pa.DataType) -> pa.Array:
        """So many rows of the column. Their text must stay below 2 GiB."""
        start = int(self.ends.searchsorted(first, side="right"))
        stop = int(self.ends.searchsorted(first + length)) + 1
        labels, ends = self.labels[start:stop], np.minimum(self.ends[start:stop] - first, length)
        if kind == pa.string():
            return _texts(labels, ends)
        if kind != COMPACT:
            return _decoded(labels, ends)
        encoded = labels.dictionary_encode()
        indices = _decoded(encoded.indices, ends)
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, safe=False)


def text_changes(column: pa.Array) -> Mask:
    """Mark the rows of a valid string column whose bytes differ from the row's before."""
    return _changes(*_bytes_and_bounds(column))


def _bytes_and_bounds(column: pa.Array) -> tuple[Codes, NarrowInts]:
    _, bounds, text = column.buffers()
    return (
        np.frombuffer(text or b"", np.uint8),
        np.frombuffer(bounds, np.int32, len(column) + 1, 4 * column.offset),
    )


def _decoded(labels: pa.Array, ends: Ints) -> pa.Array:
    return pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(ends, labels))


def _texts(labels: pa.Array, ends: Ints) -> pa.Array:
    """Arrow would copy each row's text by itself."""
    validity = None
    if labels.null_count:
        stated = np.repeat(mask_of(labels.is_valid()), np.diff(ends, prepend=0))
        validity = pa.py_buffer(np.packbits(stated, bitorder="little"))
    offsets, spread = _repeated(*_bytes_and_bounds(labels), ends)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(spread)]
    return pa.Array.from_buffers(pa.string(), int(ends[-1]), buffers)


@kernel
def _repeated(text: Codes, bounds: NarrowInts, ends: Ints) -> tuple[NarrowInts, Codes]:
    offsets = np.empty(ends[-1] + 1, np.int32)
    offsets[0] = size = row = 0
    for label in range(len(ends)):
        width = bounds[label + 1] - bounds[label]
        own = offsets[row + 1 : ends[label] + 1]
        for nth in range(len(own)):
            own[nth] = size + width * (nth + 1)
        size, row = size + width * len(own), ends[label]
    spread = np.empty(size, np.uint8)
    for label in range(len(ends)):
        stretch = spread[offsets[ends[label - 1] if label else 0] : offsets[ends[label]]]
        source, filled = text[bounds[label] : bounds[label + 1]], 0
        # What is written so far is copied again, so each step doubles it.
        while filled < len(stretch):
            count = min(len(source), len(stretch) - filled)
            target = stretch[filled : filled + count]
            for at in range(count):
                target[at] = source[at]
            filled += count
            source = stretch[:filled]
    return offsets, spread


@step
def _all_repeat(text: Codes, bounds: NarrowInts, first: int, stop: int) -> bool:
    """Whether each of these rows equals the one before it. With no early exit, it vectorises."""
    width, difference = bounds[first] - bounds[first - 1], np.uint8(0)
    for row in range(first, stop):
        if bounds[row + 1] - bounds[row] != width:
            return False
    for at in range(np.uint64(bounds[first]), np.uint64(bounds[stop])):
        difference = np.uint8(difference | text[at] ^ text[at - np.uint64(width)])
    return bool(difference == 0)


@kernel
def _changes(text: Codes, bounds: NarrowInts) -> Mask:
    changed = np.zeros(len(bounds) - 1, np.bool_)
    for first in range(1, len(changed), _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, len(changed))
        if not _all_repeat(text, bounds, first, stop):
            for row in range(first, stop):
                changed[row] = not _all_repeat(text, bounds, row, row + 1)
    return changed

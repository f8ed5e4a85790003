"""Raw readings as arrays, and the registers that they belong to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pyarrow as pa

from domain.arrays import Ints, Mask, changes, ints_of
from domain.gauges.vocabulary import UNSTATED, Flow, GaugeFinding, ReadingSource
from domain.spans import Spans, order_of

_TARIFFS = 3
_PER_SOURCE = 2 * _TARIFFS
REGISTERS = len(ReadingSource) * _PER_SOURCE
"""A gauge has a register for each source, direction and tariff. No direction counts as import."""


def register_keys(gauges: Ints, sources: Ints, directions: Ints, tariffs: Ints) -> Ints:
    exported = np.equal(directions, Flow.EXPORT).astype(np.int64)
    return gauges * REGISTERS + sources * _PER_SOURCE + exported * _TARIFFS + tariffs


def gauges_of(keys: Ints) -> Ints:
    return keys // REGISTERS


def sources_of(keys: Ints) -> Ints:
    return keys % REGISTERS // _PER_SOURCE


def exports_of(keys: Ints) -> Mask:
    return keys % _PER_SOURCE >= _TARIFFS


def tariffs_of(keys: Ints) -> Ints:
    return keys % _TARIFFS


def every_register(of_gauges: Spans) -> Spans:
    """The same time for each register that the gauges can have."""
    spans = of_gauges[np.repeat(np.arange(len(of_gauges)), REGISTERS)]
    registers = np.tile(np.arange(REGISTERS), len(of_gauges))
    return Spans(spans.keys * REGISTERS + registers, spans.starts_us, spans.ends_us)


def meter_codes(meter_numbers: pa.Array) -> Ints:
    """Integers that are equal where the numbers are, and `UNSTATED` for a null."""
    encoded = meter_numbers.dictionary_encode()
    digests = b"".join(
        hashlib.blake2b(number.encode(), digest_size=8).digest()
        for number in encoded.dictionary.to_pylist()
    )
    codes = np.append(np.frombuffer(digests, np.int64), UNSTATED)
    return codes[ints_of(encoded.indices.fill_null(-1))]


def are_other_meters(ours: Ints, theirs: Ints) -> Mask:
    return np.asarray((ours != theirs) & (ours != UNSTATED) & (theirs != UNSTATED))


@dataclass(frozen=True)
class Raw:
    """One entry for each reading in every array. The first five are its business key."""

    keys: Ints
    """Its register."""
    read_us: Ints
    lifecycles: Ints
    directions: Ints
    types: Ints
    formats: Ints
    units: Ints
    values: Ints
    """In millionths of its unit."""
    period_from_us: Ints
    """Where a delta or an average begins. For a state it is `read_us`."""
    meters: Ints
    """From `meter_codes`."""

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Ints | Mask | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.append(getattr(self, n), getattr(other, n)) for n in names))

    @property
    def instants(self) -> Spans:
        return Spans(self.keys, self.read_us, self.read_us)

    @property
    def business_key(self) -> tuple[Ints, ...]:
        return self.keys, self.read_us, self.lifecycles, self.directions, self.types

    def differing_from(self, other: Self) -> Mask:
        """In one of the two things that can change."""
        return np.asarray((self.values != other.values) | (self.lifecycles != other.lifecycles))

    def order(self) -> Ints:
        """The index that sorts by business key. Ties keep their places."""
        order = np.arange(len(self))[order_of(self.keys, self.read_us)]
        if changes(self.keys[order], self.read_us[order]).all():
            return order
        return np.lexsort(self.business_key[::-1])


@dataclass(frozen=True)
class Findings:
    """Each names a register and a time: the slot that it is about, or one reading's instant."""

    spans: Spans
    kinds: Ints

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, index: Ints | Mask | slice) -> Self:
        return type(self)(self.spans[index], self.kinds[index])

    @property
    def tariff_gaps(self) -> Spans:
        """The times for which a tariff register has no quantity."""
        is_gap = self.kinds >= GaugeFinding.FALLING_REGISTER
        return self.spans[is_gap & (tariffs_of(self.spans.keys) != UNSTATED)]

    @classmethod
    def of(cls, spans: Spans, kind: GaugeFinding) -> Self:
        return cls(spans, np.full(len(spans), int(kind)))

    @classmethod
    def concat(cls, many: Sequence[Self]) -> Self:
        kinds = np.concatenate([np.empty(0, np.int64), *(findings.kinds for findings in many)])
        return cls(Spans.concat([findings.spans for findings in many]), kinds)

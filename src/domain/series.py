"""A set of series, and what follows from each one's OBIS code and Sparte."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from domain.arrays import Codes, Ints, Mask, ints_of
from domain.obis import Direction, Register, register_of
from domain.vocabulary import Sparte


@dataclass(frozen=True)
class Series:
    """One entry for each series in every array."""

    ids: Ints
    malo_ids: pa.Array
    obis_codes: pa.Array
    """The empty string where a series is unlabelled."""
    spartes: Codes

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Ints | Mask | slice) -> Self:
        rows = np.arange(len(self))[index]
        return type(self)(
            self.ids[rows], self.malo_ids.take(rows), self.obis_codes.take(rows), self.spartes[rows]
        )

    def index_of(self, series_ids: Ints) -> Ints:
        """Where each id stands. The series must be sorted by id."""
        return np.searchsorted(self.ids, series_ids)

    def name(self, index: int) -> str:
        return f"{self.malo_ids[index].as_py()} {self.obis_codes[index].as_py()}".rstrip()

    @property
    def gas(self) -> Mask:
        return np.equal(self.spartes, Sparte.GAS)

    @cached_property
    def locations(self) -> Ints:
        """A number for each series' location, counted in order of first appearance."""
        return ints_of(self.malo_ids.dictionary_encode(null_encoding="encode").indices)

    @property
    def units(self) -> Codes:
        registers, index = self._registers
        return np.array([register.unit for register in registers], np.uint8)[index]

    @property
    def register_ranks(self) -> Ints:
        registers, index = self._registers
        return np.array([register.rank for register in registers], np.int64)[index]

    def billed_as(self, direction: Direction) -> Mask:
        registers, index = self._registers
        return np.array([register.direction == direction for register in registers], bool)[index]

    @cached_property
    def _registers(self) -> tuple[list[Register], Ints]:
        codes = self.obis_codes.dictionary_encode()
        registers = [
            register_of(code, sparte) for code in codes.dictionary.to_pylist() for sparte in Sparte
        ]
        return registers, ints_of(codes.indices) * len(Sparte) + self.spartes

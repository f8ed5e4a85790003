"""Adds the correction amounts of a MeLo to the differences of its register states."""

from dataclasses import replace

import numpy as np

from domain.arrays import Ints
from domain.energy.sharing import apportion, sums_by_key
from domain.obis import Direction
from domain.obis.meanings import Share
from domain.runs import Cells, Runs
from domain.series import Series
from domain.spans import crossings
from domain.vocabulary import Finding, Quality


def with_corrections(derived: Runs, registers: Series, amounts: Runs, sources: Series) -> Runs:
    """The derived intervals in order, each with the signed amounts of its register and time added.

    `derived` are keyed by the ids of `registers`, and `amounts` by those of `sources`. An amount
    that reaches beyond one interval is shared by time, which makes that interval an estimate. A
    total takes its tariffs' amounts unless it has its own. A tariff is marked V11 where only the
    total has one, since nothing says how much of it is the tariff's.
    """
    derived, amounts = derived.singles().in_order().packed(), amounts.billable().singles()
    slots = derived.spans
    own, theirs = registers.index_of(derived.series_ids), sources.index_of(amounts.series_ids)
    groups = _groups(registers, sources)
    is_billed = sources.billed[theirs]
    amounts, theirs = amounts[is_billed], theirs[is_billed]
    slot, amount, _ = crossings(
        replace(slots, keys=groups[own]),
        replace(amounts.spans, keys=groups[len(registers) + theirs]),
    )
    tariff, stated = registers.tariffs[own][slot], sources.tariffs[theirs][amount]

    # The disturbed and the undisturbed share of a gas count add up, so only one is corrected.
    is_disturbed = registers.by_meaning(lambda one: one.share == Share.DISTURBED)[own][slot] != 0
    has_own, has_total, has_tariff = (
        np.isin(slot, slot[marked]) for marked in (stated == tariff, stated == 0, stated > 0)
    )
    counts = ((stated == tariff) | ((tariff == 0) & ~has_own)) & ~is_disturbed
    is_unsplit = (tariff > 0) & has_total & ~has_tariff
    # Each pair gets a key of its own, so that amounts may overlap each other.
    paired = replace(amounts[amount], series_ids=np.arange(len(amount)))
    shares = sums_by_key(apportion(paired, replace(slots[slot], keys=paired.series_ids)), len(slot))
    is_cut = (paired.starts_us < slots.starts_us[slot]) | (paired.ends_us > slots.ends_us[slot])
    stated_qualities = amounts.cells.qualities[paired.first_cells]
    added = np.maximum(stated_qualities, is_cut * np.uint8(Quality.ESTIMATED))

    cells = derived.cells
    values, qualities, findings = cells.values.copy(), cells.qualities.copy(), cells.findings.copy()
    np.add.at(values, slot[counts], shares[counts])
    # All registers of the meter get the worst quality, or an uncorrected one would be preferred.
    np.maximum.at(qualities, slot, added)
    findings[slot[is_unsplit]] |= np.uint16(Finding.V11)
    return replace(derived, cells=Cells(values, qualities, findings))


def _groups(registers: Series, sources: Series) -> Ints:
    """A number for the location, Sparte and direction of each register, and then of each source."""
    both = registers + sources
    return both.accounts * 2 + both.billed_as(Direction.EXPORT)

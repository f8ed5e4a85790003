"""Billing periods: what an invoice needs to know of each account."""

from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Mask, ints_of, mask_of
from domain.export import GRADE_WORDS, INSTANT
from domain.obis import Direction, GasFactor
from domain.quantities import DECIMAL
from domain.settlement.columns import ACCOUNT_FIELDS, account_columns
from domain.settlement.gas_factors import mean_factors
from domain.settlement.sheet import Metered, Sheet
from domain.settlement.summary import PERCENT, TOTAL, shape_of, totals_of
from domain.settlement.tally import Tally
from domain.spans import Spans, overlaps
from domain.vocabulary import Source, Sparte

HIGH_TARIFF, LOW_TARIFF = 1, 2

BILLING_PERIODS = pa.schema(
    [
        *ACCOUNT_FIELDS,
        pa.field("total_kwh", TOTAL, nullable=False),
        pa.field("ht_kwh", TOTAL),
        pa.field("nt_kwh", TOTAL),
        pa.field("spitzenleistung_kw", TOTAL),
        pa.field("peak_at", INSTANT),
        pa.field("brennwert_kwh_per_m3", DECIMAL),
        pa.field("zustandszahl", DECIMAL),
        pa.field("messtyp", pa.string()),
        pa.field("interval_count", pa.int64(), nullable=False),
        pa.field("coverage_pct", PERCENT, nullable=False),
        pa.field("quality", pa.string()),
        pa.field("grade", pa.string(), nullable=False),
        pa.field("billing_blocked", pa.bool_(), nullable=False),
    ]
)


class Messtyp(StrEnum):
    IMSYS = "IMSYS"
    RLM = "RLM"
    SLP = "SLP"


def billing_periods(sheet: Sheet, direction: Direction) -> pa.Table:
    metered = sheet.metered(direction)
    periods = sheet.listed(metered, direction)
    tally, shape = Tally.of(metered, periods), shape_of(metered.runs, periods)
    totals, covered_us = tally.totals, tally.covered_us
    electric = sheet.directory.accounts.spartes[periods.keys] == Sparte.STROM
    messtypen = np.select(
        [_from_gateways(sheet, metered, periods), 2 * shape.short_us > covered_us], [0, 1], 2
    )
    columns = account_columns(sheet.directory, periods, direction) | {
        "total_kwh": totals.sums,
        "ht_kwh": _tariff_totals(sheet, periods, direction, HIGH_TARIFF),
        "nt_kwh": _tariff_totals(sheet, periods, direction, LOW_TARIFF),
        "spitzenleistung_kw": pc.if_else(electric, shape.peaks_kw, None),
        "peak_at": pc.if_else(electric, shape.peak_starts, None),
        "brennwert_kwh_per_m3": mean_factors(sheet, periods, GasFactor.BRENNWERT),
        "zustandszahl": mean_factors(sheet, periods, GasFactor.ZUSTANDSZAHL),
        "messtyp": pa.array(list(Messtyp), pa.string()).take(
            pa.array(messtypen, mask=~totals.has_values)
        ),
        "interval_count": shape.interval_counts,
        "coverage_pct": tally.coverage_pct,
        "quality": totals.quality_words,
        "grade": GRADE_WORDS.take(tally.grades),
        "billing_blocked": tally.blocked,
    }
    return pa.table(columns, schema=BILLING_PERIODS)


def _tariff_totals(sheet: Sheet, periods: Spans, direction: Direction, tariff: int) -> pa.Array:
    """Null for an account that has no such register, whether or not the total was billed."""
    registers = sheet.series.tariffs == tariff
    if not registers.any():
        return pa.nulls(len(periods), TOTAL)
    totals = totals_of(sheet.metered(direction, registers).runs, periods)
    return pc.if_else(totals.has_values, totals.sums, None)


def _from_gateways(sheet: Sheet, metered: Metered, periods: Spans) -> Mask:
    pushed = mask_of(pc.equal(sheet.provenance["source"], Source.DIRECT_PUSH))
    origins = np.isin(metered.origin_part_ids, ints_of(sheet.provenance["part_id"])[pushed])
    _, places, _ = overlaps(metered.runs.spans[origins[metered.runs.part_ids]], periods)
    return np.bincount(places, minlength=len(periods)) > 0

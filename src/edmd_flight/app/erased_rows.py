"""Keeps an erased location's old intervals out. They are still stored, and would count twice."""

from dataclasses import replace

import numpy as np

from domain.calendar import EARLIEST_US, LATEST_US, rfc3339
from domain.erasure import Erased
from domain.errors import FailedPrecondition
from domain.intake import Readings
from edmd_flight.app.receipts import Receipt
from edmd_flight.store import tombstones
from edmd_flight.store.database import Transaction


def set_erased_aside(tx: Transaction, readings: Readings, *, all_or_none: bool) -> Readings:
    """Such rows are dropped, so that one erasure does not hold up a whole portfolio's delivery."""
    runs, series = readings.runs, readings.series
    until_by_series_us = tombstones.erased_until_us(tx, series.malo_ids)
    untils_us = until_by_series_us[runs.series_ids]
    kept = runs.starting_within(untils_us, LATEST_US)
    erased = runs.starting_within(EARLIEST_US, untils_us)
    if len(erased) and (all_or_none or not len(kept)):
        raise FailedPrecondition(
            f"{series.malo_ids[erased.series_ids[0]]} was erased, and its intervals from before "
            f"{rfc3339(until_by_series_us[erased.series_ids[0]])} cannot be stored again"
        )
    # The receipt names an unusable row's location too.
    dropped = readings.dropped
    unusable = dropped.series_ids[dropped.starts_us < until_by_series_us[dropped.series_ids]]
    malo_ids = series.malo_ids.take(np.union1d(erased.series_ids, unusable))
    readings = replace(readings, erased_ids=tuple(malo_ids.unique().to_pylist()))
    return replace(readings, runs=kept, erased=erased) if len(erased) else readings


def without_erased(
    readings: Readings, receipt: Receipt, session_id: str | None
) -> tuple[Receipt, str | None]:
    """The receipt and session id as they may be kept: naming no location that was erased."""
    if not readings.erased_ids:
        return receipt, session_id
    document = {"receipt": receipt.model_dump(mode="json"), "session_id": session_id}
    text = str(document).upper()
    for malo_id in readings.erased_ids:
        if malo_id in text:
            document = Erased(malo_id).from_document(document)
    return Receipt.model_validate(document["receipt"]), session_id and str(document["session_id"])

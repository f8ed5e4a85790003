"""The audit trail. It is read from the claims themselves, so it cannot drift from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Self

import numpy as np
import pyarrow as pa

from domain.arrays import Ints, ints_of, mask_of
from domain.calendar import from_us
from domain.differences import Differences, Totals, contested, differences
from domain.quantities import from_millionths
from domain.resolve import NEVER_US, resolve
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.vocabulary import Quality, SeriesKind
from edmd_flight.app.access import Action
from edmd_flight.app.locations import LocationRange
from edmd_flight.app.models import MethodName, Model, QualityName
from edmd_flight.app.pages import MAX_PAGE_SIZE, PageRequest
from edmd_flight.app.use_case import Context, use_case
from edmd_flight.store.acceptances import find_acceptances
from edmd_flight.store.claims import Claims, read_around, read_claims
from edmd_flight.store.database import Transaction
from edmd_flight.store.delivery_log import Row, describe_parts


class ChangeKind(StrEnum):
    REDELIVERY = "REDELIVERY"
    CORRECTION = "CORRECTION"
    SUBSTITUTION = "SUBSTITUTION"
    WITHDRAWAL = "WITHDRAWAL"
    ACCEPTANCE = "ACCEPTANCE"


class ReadingChange(Model):
    kind: ChangeKind
    recorded_at: datetime
    obis_code: str | None
    dtm_from: datetime
    dtm_to: datetime
    previous_value: Decimal | None
    previous_quality: QualityName | None
    value: Decimal | None
    quality: QualityName | None
    actor: str
    on_behalf_of: str | None = None
    reason: str | None
    delivery_id: str | None = None
    source: str | None = None
    method: MethodName | None = None


class ListReadingChanges(PageRequest, LocationRange):
    pass


class ChangePage(Model):
    changes: list[ReadingChange]
    next_page_token: str


@use_case(Action.READ_CORRECTIONS)
def list_reading_changes(context: Context, request: ListReadingChanges) -> ChangePage:
    with context.reading() as tx:
        series, windows = request.find(context, tx)
        claims = read_claims(tx, context.warehouse, SeriesKind.BILLING, windows)
        history = _History(claims, windows, find_acceptances(tx, windows, NEVER_US))
        shares, token = request.fill(history.steps(request.first_key(NEVER_US)), MAX_PAGE_SIZE)
        changes = [change for share in shares for change in share.spell_out(tx, series)]
    return ChangePage(changes=changes, next_page_token=token)


@dataclass(frozen=True)
class _Resolution:
    """What the parts that were recorded or withdrawn at one instant changed."""

    instant_us: int
    part_ids: Ints
    kind: ChangeKind
    found: Differences
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice) -> Self:
        return replace(self, rows=self.rows[index])

    def spell_out(self, tx: Transaction, series: Series) -> Iterator[ReadingChange]:
        parts = describe_parts(tx, self.part_ids) if len(self) else {}
        spans, before, after = self.found.spans, self.found.before, self.found.after
        for row in self.rows:
            part = parts.get(after.part_ids[row]) or parts[self.part_ids[0]]
            previous_value, previous_quality = _stated(before, row)
            value, quality = _stated(after, row)
            yield ReadingChange(
                kind=self.kind,
                recorded_at=from_us(self.instant_us),
                obis_code=series.code_of(spans.keys[row]),
                dtm_from=from_us(spans.starts_us[row]),
                dtm_to=from_us(spans.ends_us[row]),
                previous_value=previous_value,
                previous_quality=previous_quality,
                value=value,
                quality=quality,
                delivery_id=part["delivery_id"],
                source=part["source"],
                **self._author(part),
            )

    def _author(self, part: Row) -> Row:
        if self.kind == ChangeKind.WITHDRAWAL:
            return {"actor": part["withdrawn_by"], "reason": part["withdrawal_reason"]}
        return {name: part[name] for name in ("actor", "on_behalf_of", "reason", "method")}


@dataclass(frozen=True)
class _Acceptance:
    rows: pa.Table

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice) -> Self:
        return replace(self, rows=self.rows[index])

    def spell_out(self, tx: Transaction, series: Series) -> Iterator[ReadingChange]:
        for row in self.rows.to_pylist():
            value, quality = from_millionths(row["millionths"]), Quality(row["quality"])
            yield ReadingChange(
                kind=ChangeKind.ACCEPTANCE,
                recorded_at=from_us(row["recorded_us"]),
                obis_code=series.code_of(row["series_id"]),
                dtm_from=from_us(row["start_us"]),
                dtm_to=from_us(row["end_us"]),
                previous_value=value,
                previous_quality=quality,
                value=value,
                quality=quality,
                **{name: row[name] for name in ("actor", "on_behalf_of", "reason")},
            )


@dataclass(frozen=True)
class _History:
    claims: Claims
    windows: Spans
    acceptances: pa.Table

    def steps(self, latest_us: int) -> Iterator[tuple[int, _Resolution | _Acceptance]]:
        """Every instant at which something may have changed, from `latest_us` backwards."""
        parts = self.claims.parts
        notable = parts.substitutes | (parts.withdrawn_us < NEVER_US)
        runs = contested(self.claims.runs, always=parts.ids[notable])
        involved = np.isin(parts.ids, runs.part_ids)
        accepted_us = ints_of(self.acceptances["recorded_us"])
        instants_us = np.unique(
            np.concatenate([parts.recorded_us[involved], parts.withdrawn_us[involved], accepted_us])
        )
        for instant_us in instants_us[instants_us <= min(latest_us, NEVER_US - 1)][::-1].tolist():
            if instant_us in accepted_us:
                yield instant_us, _Acceptance(self.acceptances.filter(accepted_us == instant_us))
            else:
                yield instant_us, self._resolution(runs, instant_us)

    def _resolution(self, runs: Runs, instant_us: int) -> _Resolution:
        parts, kind = self.claims.parts, ChangeKind.WITHDRAWAL
        own = parts.withdrawn_us == instant_us
        if not own.any():
            own, kind = parts.recorded_us == instant_us, ChangeKind.REDELIVERY
            if parts.substitutes[own].any():
                kind = ChangeKind.SUBSTITUTION
            elif mask_of(self.claims.provenance["correction"])[own].any():
                kind = ChangeKind.CORRECTION
        touched = runs[np.isin(runs.part_ids, parts.ids[own])].spans.hulls()
        near, runs = read_around(runs.overlapping, touched)
        before, after = (
            resolve(runs, parts, as_of_us).overlapping(near).overlapping(self.windows)
            for as_of_us in (instant_us - 1, instant_us)
        )
        found = differences(before, after)
        # A value's first delivery changes nothing that was there.
        rows = np.flatnonzero((found.before.counts > 0) | (kind != ChangeKind.REDELIVERY))
        return _Resolution(instant_us, parts.ids[own], kind, found, rows)


def _stated(totals: Totals, row: int) -> tuple[Decimal | None, Quality | None]:
    if not totals.counts[row]:
        return None, None
    return from_millionths(totals.values[row]), Quality(totals.qualities[row])

"""Carries out a plan: under the series' locks, it plans again what has changed, and stores all."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow.compute as pc

from domain.arrays import Ints, mask_of
from domain.calendar import to_us
from domain.clearing.listing import Listing
from domain.clearing.recipes import Order, ReasonCode, Room
from domain.clearing.substitutes import Substitutes
from domain.series import Series
from domain.spans import Spans
from edmd_flight.app.clearing.plan import Plan
from edmd_flight.app.clearing.renewal import follow_new_substitutes
from edmd_flight.app.clearing.storing import NewSubstitutes, store_substitutes
from edmd_flight.app.energy.book import Book
from edmd_flight.app.ingest import INTERVAL_BYTES
from edmd_flight.app.receipts import Receipt
from edmd_flight.app.use_case import Context
from edmd_flight.store import clock, locks, registry
from edmd_flight.store.clearing.bases import Statement
from edmd_flight.store.completeness import surveys
from edmd_flight.store.database import Transaction


@dataclass(frozen=True)
class Filled:
    receipt: Receipt | None
    series: Series
    """Sorted by id. They hold those of the substitutes."""
    substitutes: Substitutes
    listing: Listing


@dataclass(frozen=True)
class Fill:
    """Planning takes most of the time, and so runs before the transaction and holds no lock."""

    context: Context
    order: Order
    room: Room
    plan: Plan

    @classmethod
    def planned(cls, book: Book, order: Order, room: Room | None = None) -> Self:
        context, limit = book.context, book.context.config.limits.max_delivery_intervals
        of_delivery = Room(limit, f"{limit:,} intervals (max_delivery_intervals)")
        room = min(room or of_delivery, of_delivery)
        plan = Plan.of(book, order, room)
        context.call.reserve(plan.filling.substitutes.runs.interval_count * INTERVAL_BYTES)
        return cls(context, order, room, plan)

    @property
    def listing(self) -> Listing:
        """As planned."""
        return Listing.of(self.plan.filling, self.plan.directory.accounts)

    def store(
        self,
        tx: Transaction,
        reason: str | None,
        reason_code: ReasonCode,
        *,
        validate_only: bool = False,
    ) -> Filled:
        """The substitutes are durable once `tx` commits, which must follow at once."""
        context, plans = self.context, self._current_plans(tx)
        substitutes = Substitutes.concat([plan.filling.substitutes for plan in plans])
        self.room.check(substitutes.runs.interval_count)
        series = plans[0].directory.series
        if len(plans) > 1:
            series = registry.series_by_id(tx, np.unique(substitutes.runs.series_ids))
        statement = Statement(self.order.recipe, reason, reason_code)
        rows = np.zeros(len(substitutes.bases), np.int64)
        new = NewSubstitutes(series, [statement], substitutes, rows)
        receipt = store_substitutes(context, tx, new, validate_only=validate_only)
        if receipt and receipt.recorded_at:
            follow_new_substitutes(context, tx, new, to_us(receipt.recorded_at))
        listings = [Listing.of(plan.filling, plan.directory.accounts) for plan in plans]
        return Filled(receipt, series, substitutes, Listing.concat(listings))

    def _current_plans(self, tx: Transaction) -> list[Plan]:
        """The plan, less the locations that have changed since; and a new one for those."""
        plan = self.plan
        if not len(plan.filling.substitutes.runs):
            return [plan]
        locks.lock_series(tx, np.unique(plan.filling.substitutes.runs.series_ids))
        now_us = clock.reached_us(tx)
        if now_us == plan.as_of_us:
            return [plan]
        changed = plan.accounts_reaching(_changes_since(tx, plan, now_us))
        changed = np.union1d(changed, _redescribed_since(tx, plan, now_us))
        if not len(changed):
            return [plan]
        accounts = plan.directory.accounts
        malo_ids = accounts.malo_ids.take(changed).unique()
        changed = np.flatnonzero(pc.is_in(accounts.malo_ids, malo_ids))
        again = Plan.of(Book.open(self.context, malo_ids, now_us, tx), self.order, self.room)
        return [replace(plan, filling=plan.filling.without(changed)), again]


def _changes_since(tx: Transaction, plan: Plan, now_us: int) -> Spans:
    """By the plan's accounts, where values were delivered, withdrawn or accepted."""
    changed = Spans.concat(list(surveys.changed_series(tx, plan.as_of_us, now_us)))
    series = registry.series_by_id(tx, np.unique(changed.keys))
    accounts = plan.directory.find(series.malo_ids, series.spartes)
    return replace(changed, keys=accounts[series.index_of(changed.keys)])


def _redescribed_since(tx: Transaction, plan: Plan, now_us: int) -> Ints:
    """The accounts with substitutes whose master data or formula has changed."""
    malo_ids = surveys.redescribed_locations(tx, plan.as_of_us, now_us)
    accounts = np.unique(plan.filling.accounts)
    return accounts[mask_of(pc.is_in(plan.directory.accounts.malo_ids.take(accounts), malo_ids))]

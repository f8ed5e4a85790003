"""One transaction's work on gauges: change their readings, derive again, and record it."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, mask_of
from domain.calendar import EARLIEST_US, LATEST_US, from_us, rfc3339, to_us
from domain.errors import FailedPrecondition, NotFound
from domain.gauges.admission import merge
from domain.gauges.gauges import Gauges
from domain.gauges.identifiers import spelt, uuids7
from domain.gauges.raw import Findings, Raw, every_register, gauges_of
from domain.gauges.vocabulary import Lifecycle
from domain.spans import Spans
from edmd_flight.app.gauges.derivation import derive_again
from edmd_flight.app.gauges.neighbourhoods import across_standstills
from edmd_flight.app.gauges.receipts import GaugeReceipt, with_findings
from edmd_flight.app.use_case import Context
from edmd_flight.app.writing.delivery import Delivery
from edmd_flight.app.writing.write import write_delivery
from edmd_flight.store import clock, tombstones
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges import definitions, operations, readings, statements


@dataclass(frozen=True)
class Session:
    """What makes an import safe to send again."""

    session_id: str | None = None
    key: bytes | None = None
    content_hash: bytes = b""


_NO_SESSION = Session()


@dataclass
class Operation:
    """It calls `store` or one of the `derive` methods at most once, and then `finish`.

    Up to `finish`, locks are taken as far as the series; `finish` takes the tenant's clock.
    """

    context: Context
    tx: Transaction
    gauges: Gauges
    number: int
    receipt: GaugeReceipt = field(default_factory=GaugeReceipt)
    _findings: list[Findings] = field(default_factory=list)
    _delivery: Delivery | None = None
    _written: Spans | None = None

    @classmethod
    def on(cls, context: Context, tx: Transaction, gauge_ids: pa.Array) -> Self:
        gauges = find_all(context, tx, gauge_ids, lock=True)
        return cls(context, tx, gauges, operations.next_operation(tx))

    def reload(self) -> None:
        """Call it after settings or replacements have changed."""
        self.gauges = definitions.find_gauges(self.tx, None, numbers=self.gauges.numbers)

    def count(self, **counts: int) -> None:
        self.receipt = self.receipt.model_copy(update=counts)

    def store(
        self, arrived: Raw, meter_numbers: pa.Array, also_changed: Spans | None = None
    ) -> None:
        """The readings are in order. A final or an initial one records its replacement."""
        tx, changed = self.tx, arrived.instants.hulls()
        self._refuse_erased(arrived)
        self._written = changed
        if len(replaced := arrived.instants[arrived.lifecycles != Lifecycle.READING]):
            replaced = replace(replaced, keys=gauges_of(replaced.keys))
            definitions.add_replacements(tx, replaced, self.number)
            self.reload()
            of_gauges = replaced if also_changed is None else replaced + also_changed
            changed = (changed + self._registers_in_use(of_gauges)).hulls()
        merger = merge(readings.read_around(tx, changed), arrived)
        inserted, updated = len(merger.inserted), merger.updated_count
        readings.insert(tx, merger.inserted, new_ids(tx, inserted), meter_numbers, self.number)
        statements.restate(tx, merger.restated, merger.statements, self.number)
        unchanged = len(arrived) - inserted - updated
        self.count(received=len(arrived), inserted=inserted, updated=updated, unchanged=unchanged)
        self._findings.append(merger.findings)
        self._derive(changed, merger.merged, merger.appended)

    def derive_registers(self, changed: Spans) -> None:
        changed = changed.hulls()
        self._derive(changed, readings.read_around(self.tx, changed), changed.keys[:0])

    def derive_gauges(self, changed: Spans, registers: Spans | None = None) -> None:
        """The spans are under their gauge's number. `registers` may have lost all readings."""
        in_use = self._registers_in_use(changed)
        self.derive_registers(in_use if registers is None else in_use + registers)

    def finish(
        self,
        reason: str | None,
        *,
        validate_only: bool,
        session: Session = _NO_SESSION,
        recorded_us: int | None = None,
    ) -> GaugeReceipt:
        """The work is durable once the transaction commits, which must follow at once.

        Work that follows from another change in the transaction gives that one's `recorded_us`.
        """
        tx, written = self.tx, self._written
        receipt = with_findings(self.receipt, Findings.concat(self._findings), self.gauges)
        delivered = self._delivery and write_delivery(
            self.context,
            tx,
            replace(self._delivery, validate_only=validate_only, recorded_us=recorded_us),
        )
        receipt = receipt.model_copy(update={"delivery": delivered})
        if validate_only:
            return receipt
        stamped_at = delivered.recorded_at if delivered else None
        recorded_us = to_us(stamped_at) if stamped_at else recorded_us or clock.stamp(tx)
        import_id = new_id(tx) if written else None
        stamps = {"import_id": import_id, "recorded_at": from_us(recorded_us)}
        receipt = receipt.model_copy(update=stamps)
        record = operations.OperationRecord(
            operation=self.number,
            import_id=import_id,
            gauges=self.gauges.numbers,
            first_us=int(written.starts_us.min()) if written else LATEST_US,
            last_us=int(written.ends_us.max()) if written else EARLIEST_US,
            recorded_us=recorded_us,
            actor=self.context.caller.name,
            reason=reason,
            session_id=session.session_id,
            session_key=session.key,
            content_hash=session.content_hash,
            receipt=receipt.model_dump_json() if session.key else "{}",
        )
        operations.record_operation(tx, record)
        definitions.date_gauges(tx, self.gauges.numbers, recorded_us)
        return receipt

    def _registers_in_use(self, of_gauges: Spans) -> Spans:
        return readings.in_use(self.tx, every_register(of_gauges.hulls()))

    def _derive(self, changed: Spans, around: Raw, appended: Ints) -> None:
        replacements = self.gauges.replacements
        changed, around = across_standstills(self.tx, replacements, changed, around, appended)
        self._delivery, findings = derive_again(self.context, self.tx, self.gauges, changed, around)
        self._findings.append(findings)

    def _refuse_erased(self, arrived: Raw) -> None:
        """What was derived before an erasure is still stored, and would count twice."""
        if tombstones.any_reaches_beyond(
            self.tx, int(arrived.period_from_us.min(initial=LATEST_US))
        ):
            places = self.gauges.holding(arrived.keys)
            untils_us = tombstones.erased_until_us(self.tx, self.gauges.malo_ids)[places]
            for at in np.flatnonzero(arrived.period_from_us < untils_us)[:1]:
                raise FailedPrecondition(
                    f"{self.gauges.malo_ids[places[at]]} was erased, and its readings from before "
                    f"{rfc3339(untils_us[at])} cannot be stored again"
                )


def find_all(
    context: Context, tx: Transaction, gauge_ids: pa.Array, *, lock: bool = False
) -> Gauges:
    """Raises unless the caller has every one of them."""
    # PostgreSQL refuses some characters, and no id holds any of those.
    plain = gauge_ids.filter(pc.match_substring_regex(gauge_ids, "^[0-9a-f-]{36}$"))
    gauges = definitions.find_gauges(tx, context.caller.sparte, ids=plain, lock=lock)
    for unknown in gauge_ids.filter(~mask_of(pc.is_in(gauge_ids, gauges.ids)))[:1]:
        raise NotFound(f"there is no gauge {unknown.as_py()[:60]!r}")
    return gauges


def new_ids(tx: Transaction, count: int) -> pa.Array:
    return uuids7(clock.now_us(tx), secrets.token_bytes(16 * count))


def new_id(tx: Transaction) -> str:
    return str(spelt(new_ids(tx, 1))[0])

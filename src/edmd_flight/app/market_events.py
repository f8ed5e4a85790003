"""The CloudEvents that marktd sends, and what each of them sets off."""

import hashlib
import json
import logging
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any, Self

from pydantic import ConfigDict, model_validator

from domain.calendar import berlin_day, to_us
from domain.errors import InvalidInput, SessionConflict
from domain.orders import Anlass, Marktrolle
from domain.pids import CANCELLATION_PID, GAS_QUALITY_PID, MSCONS_PIDS, kind_of, sparte_of
from domain.vocabulary import Source
from edmd_flight.app.access import Action
from edmd_flight.app.cancellations import CancelMessage, cancel_messages
from edmd_flight.app.commands import Command, carry_out
from edmd_flight.app.days import Day
from edmd_flight.app.documents import Document, MsconsVersion, take_in_documents
from edmd_flight.app.ingest import SenderId
from edmd_flight.app.models import Label, LocationId, MeteringInstant, Model, optional_us
from edmd_flight.app.orders.raising import CreateReadingOrder, raise_order
from edmd_flight.app.settlement.gas_quality import SetGasQuality, write_gas_quality
from edmd_flight.app.use_case import Context, use_case
from edmd_flight.app.writing.delivery import Delivery, Part
from edmd_flight.app.writing.routing import routed
from edmd_flight.app.writing.write import write_delivery
from edmd_flight.store import clock
from edmd_flight.store.database import Transaction

log = logging.getLogger(__name__)

INITIATED, COMPLETED = "de.mako.process.initiated", "de.mako.process.completed"
INBOUND = "de.mako.edifact.inbound"
INSRPT_DAYS_ALLOWED = 7

_INSRPT_ORDERS = {
    23001: Anlass.INSRPT_STOERUNG,
    **dict.fromkeys((23003, 23004, 23005, 23008, 23009), Anlass.SONDERABLESUNG),
}
_GPKE_ORDERS = {55001: Anlass.LIEFERBEGINN, 55004: Anlass.LIEFERENDE, 55007: Anlass.LIEFERENDE}


class _FromMarktd(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_texts(cls, fields: object) -> object:
        """An empty element of an EDIFACT message states nothing."""
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value != ""}


class _Open(_FromMarktd):
    """marktd says more than is needed here, and may add to it."""

    model_config = ConfigDict(extra="ignore")


class MarketEvent(_Open):
    id: Label
    source: Label
    type: str
    subject: Label | None = None
    """The process."""
    time: MeteringInstant | None = None
    makopid: int | None = None
    data: Any = None

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.source}\n{self.id}".encode()).hexdigest()


class _Message(_FromMarktd, Document):
    malo_id: LocationId
    message_ref: Label | None = None


class _Cancellation(_Open):
    sender: SenderId
    cancels_ref: Label
    malo_id: LocationId | None = None
    mscons_version: MsconsVersion | None = None
    message_ref: Label | None = None


class _GasQuality(_Open):
    malo_id: LocationId
    sender: SenderId | None = None
    message_ref: Label | None = None
    period_from: Day | None = None
    period_to: Day | None = None
    brennwert_kwh_per_m3: str | None = None
    zustandszahl: str | None = None

    @model_validator(mode="after")
    def _has_both_days_or_none(self) -> Self:
        if (self.period_from is None) != (self.period_to is None):
            raise ValueError("give both period_from and period_to, or neither")
        return self


class _Process(_Open):
    malo_id: LocationId
    melo_id: LocationId | None = None
    msb_mp_id: Label | None = None
    lieferbeginn_datum: Day | None = None
    lieferende_datum: Day | None = None
    wechseldatum: Day | None = None


class _Receive(Command):
    """What is remembered of an event, to know it when it comes again."""

    malo_id: str | None
    digest: str


class _Received(Model):
    pass


_Work = Callable[[Context, Transaction], object]


@use_case(Action.WRITE_TIMESERIES)
def receive_event(context: Context, request: MarketEvent) -> None:
    """When this returns, the event's effect is durable, or it is of no concern here."""
    work = _route(context, request)
    if work is None:
        return

    def handler(context: Context, tx: Transaction, _: _Receive) -> _Received:
        work(context, tx)
        return _Received()

    content = json.dumps([request.makopid, request.data], sort_keys=True, default=str)
    receive = _Receive(
        request_id=request.key,
        malo_id=str(request.data.get("malo_id", "")).strip().upper(),
        digest=hashlib.sha256(content.encode()).hexdigest(),
    )
    alone = request.makopid == CANCELLATION_PID
    try:
        carry_out(context, receive_event.name, handler, receive, _Received, alone=alone)
    except SessionConflict:
        raise SessionConflict("an event with this source and id said something else") from None


def _route(context: Context, event: MarketEvent) -> _Work | None:
    """The event is checked here, before a transaction begins."""
    pid = event.makopid or 0
    if event.type in (COMPLETED, INBOUND) and pid in MSCONS_PIDS:
        if pid == CANCELLATION_PID:
            return partial(_cancel, data=_Cancellation.from_fields(event.data))
        has_reads = isinstance(event.data, dict) and event.data.get("reads")
        if pid == GAS_QUALITY_PID and not has_reads:
            return _gas_quality(event, _GasQuality.from_fields(event.data))
        return _readings(context, event, pid)
    if event.type == INITIATED and pid in _INSRPT_ORDERS:
        return partial(_order_inspection, event=event, data=_Process.from_fields(event.data))
    if event.type == COMPLETED and pid in _GPKE_ORDERS:
        return partial(raise_order, request=_change_of_supplier(event, _GPKE_ORDERS[pid]))
    return None


def _readings(context: Context, event: MarketEvent, pid: int) -> _Work:
    kind, message = kind_of(pid), _Message.from_fields(event.data)
    readings = take_in_documents(context, [message], sparte_of(pid))
    if not len(readings.runs):
        raise InvalidInput("reads: none has a usable quantity and runs forward in time")
    if len(readings.dropped):
        # marktd gets no receipt. The one that is stored names the rows.
        log.warning("Event %r has %d unusable interval(s)", event.id, len(readings.dropped))
    part = Part(optional_us(message.mscons_version), message.sender_mp_id, message.message_ref, pid)
    session_id = f"{event.source} {event.id}"
    delivery = routed(Delivery(readings, Source.MSCONS, [part], kind, session_id), pid)
    return partial(write_delivery, delivery=delivery)


def _cancel(context: Context, tx: Transaction, data: _Cancellation) -> None:
    by_message = f" in message {data.message_ref}" if data.message_ref else ""
    key, reason = (data.sender, data.cancels_ref), f"cancelled by its sender{by_message}"
    issued_us = optional_us(data.mscons_version)
    cancel_messages(context, tx, [CancelMessage(key, reason, data.malo_id, issued_us)])


def _gas_quality(event: MarketEvent, data: _GasQuality) -> _Work:
    fields = data.model_dump(exclude={"sender", "message_ref"})
    if data.period_from is None:
        if event.time is None:
            raise InvalidInput("give period_from and period_to, or the event's time")
        first = berlin_day(to_us(event.time)).replace(day=1)
        last = (first + timedelta(31)).replace(day=1) - timedelta(1)
        fields |= {"period_from": first, "period_to": last}
    part = Part(None, data.sender, data.message_ref, GAS_QUALITY_PID)
    request = SetGasQuality.from_fields(fields)
    return partial(write_gas_quality, request=request, source=Source.MSCONS, part=part)


def _order_inspection(
    context: Context, tx: Transaction, event: MarketEvent, data: _Process
) -> None:
    tomorrow = berlin_day(clock.now_us(tx)) + timedelta(1)
    order = _order(event, data, _INSRPT_ORDERS[event.makopid or 0], Marktrolle.MSB, tomorrow)
    deadline = tomorrow + timedelta(INSRPT_DAYS_ALLOWED)
    raise_order(context, tx, order.model_copy(update={"ausfuehrt_bis": deadline}))


def _change_of_supplier(event: MarketEvent, anlass: Anlass) -> CreateReadingOrder:
    data, key = _Process.from_fields(event.data), f"{anlass.lower()}_datum"
    if (day := getattr(data, key) or data.wechseldatum) is None:
        raise InvalidInput(f"{key} or wechseldatum is required")
    return _order(event, data, anlass, Marktrolle.LF, day)


def _order(
    event: MarketEvent, data: _Process, anlass: Anlass, role: Marktrolle, day: date
) -> CreateReadingOrder:
    fields = data.model_dump(include={"malo_id", "melo_id", "msb_mp_id"}) | {
        "anlass": anlass,
        "auftraggeber_rolle": role,
        "geplant_am": day,
        "process_id": event.subject,
    }
    return CreateReadingOrder.from_fields(fields)

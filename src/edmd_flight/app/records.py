"""Stores a log's records, many to a transaction. One that is refused holds up no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from domain.arrays import Ints
from domain.errors import InvalidInput
from domain.intake import Readings
from domain.parts import companions, only_parts
from domain.vocabulary import Source
from edmd_flight.app.access import Action
from edmd_flight.app.documents import Document, take_in_documents
from edmd_flight.app.models import optional_us
from edmd_flight.app.use_case import Context, use_case
from edmd_flight.app.writing.delivery import Delivery, Part
from edmd_flight.app.writing.write import write_delivery


@dataclass(frozen=True)
class Record:
    place: str
    """Where it stands in its log. This becomes its part's document number."""
    written_us: int | None
    document: Document

    @property
    def source(self) -> Source:
        return self.document.source or Source.API_IMPORT

    @property
    def part(self) -> Part:
        """Its version is its own, so that reading it again hides nothing that came since."""
        stated_us, sender = optional_us(self.document.mscons_version), self.document.sender_mp_id
        return Part(stated_us, sender, self.place, logged_us=self.written_us)


@dataclass(frozen=True)
class Records:
    in_order: Sequence[Record]


@dataclass(frozen=True)
class Refusals:
    by_place: dict[str, InvalidInput]


@use_case(Action.WRITE_TIMESERIES)
def store_records(context: Context, request: Records) -> Refusals:
    """When this returns, every record is durable or refused. If it fails, some may be durable."""
    refusals = Refusals({})

    def sifted(attempt: Callable[[Ints], None], records: Sequence[Record], chosen: Ints) -> None:
        """What is refused is tried again in halves, down to the records that are at fault."""
        try:
            attempt(chosen)
        except InvalidInput as error:
            if len(chosen) == 1:
                refusals.by_place[records[chosen[0]].place] = error
                return
        else:
            return
        for half in np.array_split(chosen, 2):
            sifted(attempt, records, half)

    def store(chosen: Ints) -> None:
        records = [request.in_order[at] for at in chosen]
        readings = take_in_documents(context, [record.document for record in records])
        for group in companions(readings, [record.source for record in records]):
            sifted(partial(_write, context, records, readings), records, group)

    if request.in_order:
        sifted(store, request.in_order, np.arange(len(request.in_order)))
    return refusals


def _write(context: Context, records: Sequence[Record], readings: Readings, chosen: Ints) -> None:
    readings = only_parts(readings, chosen)
    if len(np.unique(readings.runs.part_ids)) < len(chosen):
        raise InvalidInput("no interval has a usable value and runs forward in time")
    delivery = Delivery(readings, records[chosen[0]].source, [records[at].part for at in chosen])
    with context.writing() as tx:
        write_delivery(context, tx, delivery)
        tx.commit()

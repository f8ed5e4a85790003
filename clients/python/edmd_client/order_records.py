"""What the calls on reading orders give. proto/edmd/v1/reading_orders.proto explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal


@dataclass(frozen=True)
class ReadingOrder:
    order_id: str
    malo_id: str
    melo_id: str | None
    sparte: str | None
    anlass: str
    auftraggeber_rolle: str
    auftraggeber_mp_id: str | None
    msb_mp_id: str | None
    geplant_am: date
    ausfuehrt_bis: date
    campaign_year: int | None
    process_id: str | None
    auftrag_position_id: str | None
    status: str
    overdue: bool
    zaehlerstand_kwh: Decimal | None
    zaehlerstand_m3: Decimal | None
    ausgefuehrt_am: datetime | None
    delivery_id: str | None
    fehlschlag_grund: str | None
    notiz: str | None
    created_at: datetime | None
    dispatched_at: datetime | None
    closed_at: datetime | None
    actor: str


@dataclass(frozen=True)
class OrderCreation:
    order: ReadingOrder
    created: bool
    """False if the order was there already."""


@dataclass(frozen=True)
class Campaign:
    """The four counts after `locations` add up to it."""

    campaign_year: int
    geplant_am: date
    ausfuehrt_bis: date
    locations: int
    created: int
    already_ordered: int
    excluded: int
    remaining: int


@dataclass(frozen=True)
class ComplianceReport:
    """The five counts after `total` add up to it."""

    year: int
    total: int
    offen: int
    beauftragt: int
    ausgefuehrt: int
    storniert: int
    fehlgeschlagen: int
    late: int
    failed_and_owed: int
    fehlschlag_gruende: Mapping[str, int]
    ablesequote: Decimal | None

"""What a case acts with: its own locations, its own chance, and the operator's actions."""

import itertools
from datetime import datetime, timedelta
from decimal import Decimal

from audit.doors import REASON
from audit.locations import PEAK, Location, Supply
from audit.month import DAYS, Span, Value

ARRIVALS = ("together", "in order", "out of order")


class Scene:
    def __init__(self, name, number, doors, month, rng, days_per_delivery):
        self.name, self.doors, self.month, self.rng = name, doors, month, rng
        self.locations, self.complaints = [], []
        self.ids = set()
        """Those of its locations and suppliers."""
        self.door = rng.choice(("flight", "push", "mscons", "csv"))
        self.arrival = rng.choice(ARRIVALS)
        self._days_per_delivery = days_per_delivery
        self._serials = itertools.count(number * 100)
        self._issued = month.span().end + timedelta(days=1)

    def __str__(self):
        return f"{self.name} ({self.door}, {self.arrival})"

    def require(self, holds, complaint):
        if not holds:
            self.complaints.append(complaint)

    def new_malo_id(self):
        digits = f"5{next(self._serials):09}"
        weighted = sum(map(int, digits[::2])) + 2 * sum(map(int, digits[1::2]))
        return self._own(f"{digits}{-weighted % 10}")

    def new_melo_id(self):
        return self._own(f"DE{next(self._serials):031}")

    def _own(self, new_id):
        self.ids.add(new_id)
        return new_id

    def new_supply(self, first=None, end=DAYS):
        first = -self.month.history_days if first is None else first
        supplier = self._own(f"99{next(self._serials):011}")
        return Supply(first, end, supplier, f"11XGROUP-{self.rng.choice('AB')}")

    def location(self, kind, truth=None, malo_id=None, has_profile=True):
        """A location with one supplier, of which the server knows nothing yet."""
        truth = truth or kind.values(self.rng, self.month)
        location = Location(malo_id or self.new_malo_id(), kind, self.month, truth)
        location.supplies = [self.new_supply()]
        if has_profile and kind.sparte == "STROM":
            location.measured.add(PEAK)
        self.locations.append(location)
        return location

    def switch_supplier(self, location):
        day = self.rng.randrange(2, DAYS - 2)
        location.supplies = [self.new_supply(end=day), self.new_supply(first=day)]

    def master_rows(self, location, **columns):
        return [
            {
                "malo_id": location.id,
                "sparte": location.kind.sparte,
                "direction": location.kind.direction.upper(),
                "first_day": str(self.month.date(supply.first)),
                "last_day": str(self.month.date(supply.end - 1)),
                "supplier": supply.supplier,
                "balancing_group": supply.balancing_group,
                "melo_ids": [location.melo_id] if location.melo_id else [],
                **columns,
            }
            for supply in location.supplies
        ]

    def enrol(self, location, **columns):
        """Stores the location's master data."""
        self.doors.call("SetMasterData", rows=self.master_rows(location, **columns))
        return location

    def define(self, location, **rule):
        """Makes the location a virtual meter."""
        meter = {"virtual_malo_id": location.id, "valid_from": location.truth[0].start, **rule}
        self.doors.call("CreateVirtualMeter", virtual_meter=meter)

    def send(self, register, values, door=None, **options):
        """Delivers values by the scene's door and arrival. Gives a function that withdraws them."""
        door = door or self.door
        if door == "mscons" and register.sparte not in ("STROM", "GAS"):
            door = "csv"
        if door == "mscons":
            self._issued += timedelta(hours=1)
            options = {"issued": self._issued} | options
        deliver = getattr(self.doors, door)
        pieces = self.pieces(values, register.sparte)
        withdrawals = [deliver(register, piece, **options) for piece in pieces]
        return lambda: [withdraw() for withdraw in withdrawals]

    def pieces(self, rows, sparte):
        """Splits rows that begin with an instant into deliveries, in the order of their arrival."""
        if self.arrival == "together":
            return [rows]
        pieces = {}
        for row in rows:
            day = self.month.day_of(row[0], sparte)
            length = self._days_per_delivery * (7 if day < 0 else 1)
            pieces.setdefault(day // length, []).append(row)
        pieces = list(pieces.values())
        if self.arrival == "out of order":
            self.rng.shuffle(pieces)
        return pieces

    def send_falsified(self, location, false_values):
        """Delivers the month with some values replaced. Gives a function that mends them."""
        false_at = {value.start: value for value in false_values}
        sent = [false_at.get(value.start, value) for value in location.values]
        withdraw = self.send(location.register, sent)
        true_values = [value for value in location.values if value.start in false_at]

        def mend():
            match self.rng.choice(("correct", "deliver again", "withdraw")):
                case "correct":
                    self.doors.correct(location.register, true_values)
                case "deliver again":
                    self.send(location.register, true_values)
                case "withdraw":
                    withdraw()
                    self.send(location.register, location.values)

        return mend

    def some_hours(self, location, hours):
        """A span within the month."""
        start = location.span.start + timedelta(hours=self.rng.randrange(48, 26 * 24))
        return Span(start, start + timedelta(hours=hours))

    def substitute(self, register, span):
        """Has the server fill a gap, and gives the values that it made up."""
        answer = self.doors.call(
            "SubstituteReadings",
            malo_id=register.malo_id,
            obis_code=register.obis_code,
            gap_from=span.start,
            gap_to=span.end,
        )
        instant = datetime.fromisoformat
        return [
            Value(instant(row["dtm_from"]), instant(row["dtm_to"]), Decimal(row["value"]))
            for row in answer["intervals"]
        ]

    def accept(self, location, span):
        range_ = {"dtm_from": span.start, "dtm_to": span.end}
        self.doors.call("AcceptReadings", malo_id=location.id, reason=REASON, **range_)

    def order_reading(self, location, day, melo_id=None):
        answer = self.doors.call(
            "CreateReadingOrder",
            malo_id=location.id,
            melo_id=melo_id,
            process_id=f"process-{next(self._serials)}",
            anlass="ZWISCHENABLESUNG",
            auftraggeber_rolle="NB",
            geplant_am=str(self.month.date(day)),
        )
        return answer["order"]["order_id"]

    def billed_total(self, location):
        ticket = self.month.period | {"direction": location.kind.direction}
        rows = self.doors.wire.get(table="billing_periods", malo_ids=[location.id], **ticket)
        return rows["total_kwh"][0].as_py()

"""The soak's load. Each round stands for a day, and checks every answer against what it sent."""

import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data import SLOTS_A_DAY, START, malo_ids, portfolio
from bench.rig import check
from edmd_client import Client, Correction
from tests.support.web import Web, exact
from tests.support.wire import PROFILE, QUARTER, Wire

METERS = 2000
PUSHING_METERS, PUSHES = 200, 8
"""These come after the others. A day's last values come one by one."""
CORRECTED_DAYS_AGO = (0, 12)
"""One value is still hot, and the other mostly archived."""
WINDOW_DAYS = 14
DAY = timedelta(days=1)


class Load:
    def __init__(self, server, days):
        """All the days lie far enough in the past for the archiver to take them."""
        self.wire, self._web = Wire(server), Web(server)
        self._client = Client(server.url, server.token)
        self._shift = ((datetime.now(UTC) - START).days - days - 30) * DAY
        self._watt_hours = []
        """For each day that was sent, each meter's total."""
        self._intervals = 0

    def __str__(self):
        return f"{len(self._watt_hours)} days, {self._intervals / 1e6:.1f} M intervals"

    def close(self):
        self._web.close()
        self._client.close()

    def run_round(self):
        day = len(self._watt_hours)
        self._deliver(day)
        for days_ago in CORRECTED_DAYS_AGO:
            if day >= days_ago:
                self._correct(day - days_ago, meter=(7 * day + days_ago) % METERS)
        first = max(day + 1 - WINDOW_DAYS, 0)
        self._check_export(first, day + 1)
        self._check_lastgang(first, day + 1, meter=13 * day % METERS)
        if day % 2:
            self._check_sql(first, day + 1)
        else:
            self._check_billing(first, day + 1)

    def check_totals(self):
        days = len(self._watt_hours)
        self._check_sql(0, days)
        self._check_export(0, days)

    def _deliver(self, day):
        rows = portfolio(METERS + PUSHING_METERS, SLOTS_A_DAY, first_slot=day * SLOTS_A_DAY)
        for name in ("dtm_from", "dtm_to"):
            shifted = pc.add(rows[name], pa.scalar(self._shift, pa.duration("us")))
            rows = rows.set_column(rows.column_names.index(name), name, shifted)
        meters, slots = np.divmod(np.arange(len(rows)), SLOTS_A_DAY)
        turns = np.where(meters < METERS, 0, np.maximum(slots + 1 + PUSHES - SLOTS_A_DAY, 0))
        for turn in range(PUSHES + 1):
            sent = rows.filter(turns == turn)
            receipt = self.wire.put(sent, session_id=str(uuid.uuid4()))
            check(receipt["inserted"] == len(sent), "not every row was inserted")
        values = np.rint(np.asarray(rows["quantity_kwh"]) * 1000).astype(np.int64)
        self._watt_hours.append(values.reshape(-1, SLOTS_A_DAY).sum(axis=1))
        self._intervals += len(rows)

    def _correct(self, day, meter):
        """Adds a watt-hour to the day's first value."""
        start, malo_id = self._start_of(day), malo_ids(meter, 1)[0].as_py()
        [value] = self.wire.values(malo_ids=[malo_id], from_=start, to=start + QUARTER)
        correction = Correction(
            obis_code=PROFILE,
            dtm_from=start,
            dtm_to=start + QUARTER,
            corrected_kwh=str(value + Decimal("0.001")),
            reason="misread",
        )
        done = self._client.commands.correct(malo_id, correction)
        check(done.superseded == 1, "nothing was corrected")
        self._watt_hours[day][meter] += 1

    def _check_export(self, first, stop):
        stream = self.wire.open_get(
            columns=["value"], from_=self._start_of(first), to=self._start_of(stop)
        )
        self._expect("DoGet", sum(pc.sum(one.data["value"]).as_py() for one in stream), first, stop)

    def _check_sql(self, first, stop):
        query = "SELECT sum(value) FROM meter_reads WHERE \"from\" >= '{}' AND \"from\" < '{}'"
        result = self._client.sql(query.format(*map(self._text_of, (first, stop))))
        self._expect("SQL", result.table[0][0].as_py(), first, stop)

    def _check_billing(self, first, stop):
        period = {"from_": self._start_of(first), "to": self._start_of(stop)}
        lines = self.wire.get(table="billing_periods", **period)
        self._expect("Billing", pc.sum(lines["total_kwh"]).as_py(), first, stop)

    def _check_lastgang(self, first, stop, meter):
        period = {"from": self._text_of(first), "to": self._text_of(stop)}
        [lastgang] = exact(self._web.get(f"/lastgang/{malo_ids(meter, 1)[0]}", params=period))
        total = sum(Decimal(value["wert"]) for value in lastgang["werte"])
        self._expect("HTTP", total, first, stop, meter)

    def _expect(self, door, kwh, first, stop, meters=slice(None)):
        sent = sum(int(day[meters].sum()) for day in self._watt_hours[first:stop])
        check(
            1000 * kwh == sent, f"{door} gives {kwh} kWh for days {first} to {stop}, not {sent} Wh"
        )

    def _start_of(self, day):
        return START + self._shift + day * DAY

    def _text_of(self, day):
        return self._start_of(day).isoformat()

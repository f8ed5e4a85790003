"""Delivers a day of readings, corrects one, and reads the day as it was and as it is.

Start `edmd serve`, then run: python round_trip.py edmd-data
"""

import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from edmd_client import Client

MALO_ID = "41373559241"
MIDNIGHT = datetime(2025, 6, 30, 22, tzinfo=UTC)
QUARTER_HOUR = timedelta(minutes=15)


def quarter_hours(values: list[Decimal]) -> pa.Table:
    starts = [MIDNIGHT + slot * QUARTER_HOUR for slot in range(len(values))]
    return pa.table(
        {
            "malo_id": [MALO_ID] * len(values),
            "dtm_from": starts,
            "dtm_to": [start + QUARTER_HOUR for start in starts],
            "value": values,
        }
    )


def main(data_dir: str) -> None:
    with Client.from_data_dir(data_dir) as client:
        first = client.put(quarter_hours([Decimal("0.25")] * 96))
        print(f"delivered {first.received} intervals, graded {first.grades}")

        correction = client.put(quarter_hours([Decimal("0.35")]))
        print(f"corrected {correction.superseded}")

        for label, as_of in (("before", first.recorded_at), ("now", None)):
            day = client.get(malo_ids=[MALO_ID], from_=MIDNIGHT, as_of=as_of, columns=["value"])
            print(f"{label}: {pc.sum(day['value']).as_py()} kWh")


if __name__ == "__main__":
    main(sys.argv[1])

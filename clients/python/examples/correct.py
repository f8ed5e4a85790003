"""Delivers a morning with a wrong value and a gap, mends both, and prints the audit trail.

Start `edmd serve`, then run: python correct.py edmd-data
"""

import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

from edmd_client import Client, Correction

MALO_ID, OBIS_CODE = "41373559241", "1-0:1.29.0"
TIMES = [datetime(2025, 7, 2, 6, tzinfo=UTC) + slot * timedelta(minutes=15) for slot in range(5)]
DELIVERED = {0: "25", 1: "0.3", 3: "0.5"}


def main(data_dir: str) -> None:
    morning = pa.Table.from_pylist(
        [
            {
                "malo_id": MALO_ID,
                "obis_code": OBIS_CODE,
                "dtm_from": TIMES[slot],
                "dtm_to": TIMES[slot + 1],
                "value": value,
            }
            for slot, value in DELIVERED.items()
        ]
    )
    correction = Correction(
        obis_code=OBIS_CODE,
        dtm_from=TIMES[0],
        dtm_to=TIMES[1],
        original_kwh=Decimal(25),
        corrected_kwh=Decimal("0.25"),
        reason="The decimal point was lost.",
    )
    with Client.from_data_dir(data_dir) as client:
        client.put(morning)
        client.commands.correct(MALO_ID, correction)
        client.commands.substitute(
            MALO_ID, OBIS_CODE, TIMES[0], TIMES[-1], method="LINEAR_INTERPOLATION"
        )
        for change in client.commands.history(MALO_ID, dtm_from=TIMES[0], dtm_to=TIMES[-1]):
            print(f"{change.kind} at {change.dtm_from}: {change.previous_value} -> {change.value}")


if __name__ == "__main__":
    main(sys.argv[1])

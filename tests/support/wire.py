"""Talks to a server with nothing but pyarrow, as any outside client would."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
from pyarrow import flight

MALO = "41373559241"
OTHER_MALO = "50000000013"
PROFILE = "1-0:1.29.0"
QUARTER = timedelta(minutes=15)
MONDAY = datetime(2025, 7, 6, 22, tzinfo=UTC)
"""Midnight in Berlin."""


def readings(values, start=MONDAY, step=QUARTER, malo_id=MALO, obis_code=PROFILE, **columns):
    """Consecutive intervals. A column is a list, or one value for all rows."""
    count = len(values)
    columns = {
        "malo_id": malo_id,
        "dtm_from": [start + n * step for n in range(count)],
        "dtm_to": [start + (n + 1) * step for n in range(count)],
        "quantity_kwh": values,
        "obis_code": obis_code,
        **columns,
    }
    return pa.table(
        {
            name: column if isinstance(column, list | pa.Array) else [column] * count
            for name, column in columns.items()
        }
    )


def joined(*tables):
    return pa.concat_tables(tables, promote_options="permissive")


def decimals(*numbers):
    return [Decimal(str(number)) for number in numbers]


def as_json(fields):
    fields = {"table": "meter_reads"} | {key.rstrip("_"): value for key, value in fields.items()}
    return json.dumps(fields, default=datetime.isoformat).encode()


class Wire:
    def __init__(self, server, token=None, **connect):
        self.server, self.client = server, flight.connect(server.url, **connect)
        header = f"Bearer {token or server.token}".encode()
        self.call = flight.FlightCallOptions(headers=[(b"authorization", header)])

    def open_put(self, schema, **options):
        descriptor = flight.FlightDescriptor.for_command(as_json(options))
        return self.client.do_put(descriptor, schema, self.call)

    def put(self, data, batch_rows=40_000, **options):
        writer, replies = self.open_put(data.schema, **options)
        with writer:
            writer.write_table(data, batch_rows)
            writer.done_writing()
            reply = replies.read()
        return json.loads(reply.to_pybytes())

    def open_get(self, **ticket):
        return self.client.do_get(flight.Ticket(as_json(ticket)), self.call)

    def get(self, **ticket):
        return self.open_get(**ticket).read_all()

    def values(self, **ticket):
        return self.get(columns=["value"], **ticket)["value"].to_pylist()

    def plan(self, **command):
        descriptor = flight.FlightDescriptor.for_command(as_json(command))
        return self.client.get_flight_info(descriptor, self.call)

    def act(self, action):
        [result] = self.client.do_action(action, self.call)
        return json.loads(result.body.to_pybytes())

    def archive(self):
        """Everything older than a week is due."""
        return self.act("archive-run")

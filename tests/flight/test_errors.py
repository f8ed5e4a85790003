"""A fault of the server reaches its log, and the client learns nothing of its code."""

import pyarrow as pa
import pytest
from pyarrow import flight

from edmd_flight.flight.errors import as_flight_errors


class Faulty(flight.FlightServerBase):
    def fail(self, *_):
        with as_flight_errors():
            raise KeyError("a secret")

    get_schema = get_flight_info = fail


@pytest.mark.parametrize("method", ["get_schema", "get_flight_info"])
def test_an_unforeseen_failure_is_logged_and_not_shown(caplog, method):
    with (
        Faulty("grpc://127.0.0.1:0") as server,
        flight.connect(f"grpc://127.0.0.1:{server.port}") as client,
        pytest.raises(pa.ArrowException, match="INTERNAL: the server failed") as failure,
    ):
        getattr(client, method)(flight.FlightDescriptor.for_path("meter_reads"))

    assert "a secret" in caplog.text
    assert "a secret" not in str(failure.value)
    assert "Traceback" not in str(failure.value)

"""The Python examples of docs/flight-sql.md run as they are printed."""

import re
from decimal import Decimal
from pathlib import Path

from tests.support.wire import MALO, readings

MANUAL = Path(__file__).parents[2] / "docs" / "flight-sql.md"


def test_the_examples_work(server, wire):
    wire.put(readings(["0.1", "0.2"]))
    names = {"token": server.token, "readings": readings(["1", "2", "3"])}

    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S):
        exec(example.replace("grpc://127.0.0.1:8381", server.url), names)

    assert names["totals"].rows() == [(MALO, Decimal("0.3"))]
    assert (len(names["reads"]), names["stored"]) == (2, 3)

"""One location's Lastgang over HTTP, as Arrow and as JSON."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from bench.data import QUARTER_US, SLOTS_A_DAY, malo_ids, portfolio, watt_hours
from bench.report import Figure, median_seconds, millions
from bench.rig import check
from tests.support.web import ARROW, Web
from tests.support.wire import Wire

SLOTS = 10 * 365 * SLOTS_A_DAY
"""Ten years, which end where the other suites' readings begin."""
PIECE_BYTES = 2**20


def measure(rig):
    rows = _ten_years()
    with rig.server() as server, Web(server) as web:
        Wire(server).put(rows)
        Wire(server).archive()

        def ask(accept):
            path = f"/lastgang/{malo_ids(0, 1)[0]}"
            return web.get(path, headers={"Accept": accept}, stream=True)

        def fetch(accept):
            return b"".join(ask(accept).iter_content(PIECE_BYTES))

        def by_arrow():
            return pa.ipc.open_stream(ask(ARROW).raw).read_all()

        def by_json():
            return json.loads(fetch("application/json"))[0]["werte"]

        check(watt_hours(by_arrow()) == watt_hours(rows), "Arrow's total differs")
        total = sum(round(1000 * value["wert"]) for value in by_json())
        check(total == watt_hours(rows), "JSON's total differs")
        name = "Lastgang over HTTP, fetched and parsed: Arrow ÷ JSON"
        yield _ratio(name, by_arrow, by_json, at_least=25)
        name = "The same, fetched only"
        yield _ratio(name, lambda: fetch(ARROW), lambda: fetch("application/json"))


def _ten_years():
    rows, earlier = portfolio(1, SLOTS), pa.scalar(SLOTS * QUARTER_US, pa.duration("us"))
    times = {name: pc.subtract(rows[name], earlier) for name in ("dtm_from", "dtm_to")}
    return pa.table({name: rows[name] for name in rows.column_names} | times)


def _ratio(name, by_arrow, by_json, **target):
    arrow_secs, json_secs = median_seconds(by_arrow, 9), median_seconds(by_json)
    detail = f"{millions(SLOTS / arrow_secs)} against {millions(SLOTS / json_secs)}"
    return Figure(name, json_secs / arrow_secs, "×", detail, **target)

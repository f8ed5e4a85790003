"""Every example request of the operator guide is sent as it is printed there."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.http.guide import examples_in
from tests.support.gateways import hours_ago, session
from tests.support.web import ARROW, Web, exact
from tests.support.wire import PROFILE, Wire, joined, readings

HOUSE = "10001234567"
NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)
JULY = datetime(2026, 7, 1, tzinfo=UTC)
FIRST_QUARTER = {
    "startdatum": "2026-01-01",
    "startuhrzeit": "00:00:00+00:00",
    "enddatum": "2026-01-01",
    "enduhrzeit": "00:15:00+00:00",
}
FIRST_VALUE = {"zeitraum": FIRST_QUARTER, "wert": Decimal("1.234"), "status": "ABGELESEN"}
CHECKS = {}


def answers(name):
    return lambda check: CHECKS.setdefault(name, check)


@pytest.fixture(scope="module")
def examples(samples):
    return list(examples_in((samples.parent / "spec" / "operator-guide.txt").read_text()))


def stocked(server):
    Wire(server).put(
        joined(
            readings(["7"], NEW_YEAR.replace(year=2025), malo_id=HOUSE),
            readings(["1.234", "2.5"], NEW_YEAR, malo_id=HOUSE),
            readings(["6"], JULY, malo_id="DE0001234560001", obis_code="1-0:2.29.0"),
            readings(["2"], JULY, malo_id="DE0001234560002"),
            readings(["10"], JULY, malo_id="DE0001234560003"),
        )
    )
    return server


def send(web, example, **values):
    target = example.target.replace("from=RFC3339", "from=2026-01-01T00:00:00Z")
    target = target.replace("RFC3339", "2026-02-01T00:00:00Z").format(malo_id=HOUSE, **values)
    body = example.body and example.body.encode()
    return web.request(example.method, target, data=body, headers=example.headers)


@answers("GET /deliveries/*")
def _deliveries(web, example):
    first, _ = exact(send(web, example))
    assert first == {
        "_typ": "ENERGIEMENGE",
        "obisKennzahl": PROFILE,
        "menge": {"wert": Decimal("1.234"), "einheit": "KWH"},
        "zeitraum": FIRST_QUARTER,
    }


@answers("GET /zeitreihe/*")
def _zeitreihe(web, example):
    [series] = exact(send(web, example))
    assert series["bezeichnung"] == f"Zeitreihe MaLo {HOUSE} OBIS {PROFILE}"
    assert (series["medium"], series["messart"], series["einheit"]) == (
        "STROM",
        "MITTELWERT",
        "KWH",
    )
    assert (series["werte"][0], len(series["werte"])) == (FIRST_VALUE, 2)


@answers("GET /lastgang/*")
def _lastgang(web, example):
    reply = send(web, example)
    if example.headers.get("Accept") == ARROW:
        table = pa.ipc.open_stream(reply.content).read_all()
        names = "malo_id dtm_from dtm_to quantity_kwh quality sparte obis_code pid"
        assert table.column_names == names.split()
        assert table["quantity_kwh"].to_pylist() == [1.234, 2.5]
    else:
        [lastgang] = exact(reply)
        assert (lastgang["sparte"], lastgang["obis_kennzahl"]) == ("STROM", PROFILE)
        for spelling in ("zeitIntervallLaenge", "zeit_intervall_laenge"):
            assert lastgang[spelling] == {"wert": 15, "einheit": "MINUTE"}
        assert (lastgang["werte"][0], len(lastgang["werte"])) == (FIRST_VALUE, 2)


@answers("GET /billing-period/*")
def _billing_period(web, example):
    period = exact(send(web, example))
    assert period["arbeitsmenge_kwh"] == period["total_kwh"] == Decimal("3.734")
    assert (period["spitzenleistung_kw"], period["brennwert_kwh_per_m3"]) == (10, None)
    assert (period["period_from"], period["period_to"]) == ("2026-01-01", "2026-03-31")


@answers("GET /imbalance/*/2026/1")
def _imbalance(web, example):
    assert "bilanziert_kwh" in exact(send(web, example), 409)["message"]
    balanced = {"malo_id": HOUSE, "year": 2026, "month": 1, "bilanziert_kwh": 4}
    exact(web.post("/methods/SetBalancedQuantities", json={"quantities": [balanced]}))

    imbalance = exact(send(web, example))
    assert (imbalance["mehrmenge_kwh"], imbalance["delta_kwh"]) == ("0.266000", "-0.266000")


@answers("GET /archive/olap/*")
def _olap(web, example):
    totals = exact(send(web, example))
    assert (totals["malo_id"], totals["total_kwh"], totals["read_count"]) == (HOUSE, "7.000000", 1)
    assert totals["from"] < totals["to"] < "2026"


@answers("POST /query/sql")
def _sql(web, example):
    answer = exact(send(web, example))
    assert answer["rows"][0] == {"malo_id": HOUSE, "kwh_total": Decimal("10.734")}
    assert (answer["spans_tiers"], answer["touched_hot_tier"]) == (False, True)


@answers("POST /quality-score/*")
def _rescoring(web, example):
    """Two quarter-hours do not cover half a year."""
    answer = exact(send(web, example))
    verdict = {"malo_id": HOUSE, "rows_rescored": 2, "warnings_found": 0, "grade": "F"}
    assert {name: answer[name] for name in verdict} == verdict


@answers("PUT /reading-orders/{id}/fail")
def _failed_order(web, example):
    order = {"anlass": "EINZUG", "auftraggeber_rolle": "NB", "geplant_am": "2026-05-01"}
    order_id = exact(web.post("/reading-orders", json=order | {"malo_id": HOUSE}), 201)["id"]

    assert send(web, example, id=order_id).status_code == 204
    failed = exact(web.get(f"/reading-orders/{order_id}"))
    assert (failed["status"], failed["fehlschlag_grund"]) == ("FEHLGESCHLAGEN", "KEIN_ZUTRITT")


@answers("POST /virtual")
def _virtual_meter(web, example):
    exact(send(web, example), 201)

    [lastgang] = exact(web.get("/virtual/10001234004/lastgang"))
    drawn = Decimal("1.4") if "GgvConstantAllocation" in example.body else 1
    assert [value["wert"] for value in lastgang["werte"]] == [drawn]


@answers("GET /virtual/*/lastgang")
def _virtual_lastgang(web, example):
    rule = {"Sum": {"source_malo_ids": ["DE0001234560002", "DE0001234560003"]}}
    meter = {"virtual_malo_id": "10001234004", "valid_from": JULY.isoformat(), "rule_json": rule}
    exact(web.post("/virtual", json=meter), 201)

    [lastgang] = exact(send(web, example))
    assert (lastgang["werte"][0]["wert"], lastgang["source"]) == (12, "VIRTUAL")


@answers("DELETE /gdpr/erasure/*")
def _erasure(web, example):
    first, again = exact(send(web, example)), exact(send(web, example))
    assert (first["malo_id"], first["status"]) == (HOUSE, "erased")
    assert (first["subject_unlinked"], again["subject_unlinked"]) == (True, False)
    assert "pseudonymisation" in first["mechanism"]
    assert "Art. 17" in first["legal_basis"]
    assert web.get(f"/lastgang/{HOUSE}").status_code == 404


def registered(web):
    exact(web.put(f"/smgw/{HOUSE}", json=session(malo_id=HOUSE, last_contact_at=hours_ago(3))))
    return web


@answers("PUT /smgw/*")
def _registration(web, example):
    """The gateway was last heard of on a day that is long past."""
    answer = exact(send(web, example))
    assert answer["status"] == "accepted_with_compliance_issues"
    assert answer["issues"][0]["issue_type"] == "COMMUNICATION_FAULT"


@answers("GET /smgw/*")
def _gateway(web, example):
    answer = exact(send(registered(web), example))
    assert (answer["gateway_status"], len(answer["recent_issues"])) == ("OPERATIONAL", 1)


@answers("GET /smgw")
def _fleet(web, example):
    [gateway] = exact(send(registered(web), example))["sessions"]
    assert (gateway["malo_id"], gateway["critical_issues_24h"]) == (HOUSE, 1)


@answers("GET /smgw/compliance")
@answers("POST /smgw/compliance/scan")
def _compliance(web, example):
    answer = exact(send(registered(web), example))
    assert (answer["sessions_scanned"], answer["sessions_with_issues"]) == (1, 1)
    assert (answer["has_critical"], Decimal(answer["compliance_pct"])) == (True, 0)


@answers("POST /meter-reads/rlm/*")
def _direct_push(web, example):
    first, again = exact(send(web, example), 201), exact(send(web, example), 200)
    assert (first["stored_count"], first["quality"]["grade"]) == (2, "A")
    assert again["receipt"]["delivery_id"] == first["receipt"]["delivery_id"]


@answers("POST /meter-reads/iot/*")
def _iot_push(web, example):
    if example.body is None:
        # The guide names the route once before it shows a request.
        return
    first, again = exact(send(web, example), 201), exact(send(web, example), 200)
    assert (first["unit_stored"], first["converted"]) == ("KWH", False)
    assert again["status"] == "already_committed"
    [uplink] = exact(web.get(f"{example.target}/uplinks"))["uplinks"]
    assert f'"{uplink["raw_payload"]}"' in example.body


def test_every_example_has_a_check(examples):
    assert {one.name for one in examples} == set(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_the_example_gets_its_answer(server, examples, name):
    with Web(stocked(server)) as web:
        for example in examples:
            if example.name == name:
                CHECKS[name](web, example)

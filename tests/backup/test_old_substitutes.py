"""Substitutes that an earlier version stored are explained with no more than it recorded."""

from tests.backup.committed import ask, open_store, unpack
from tests.support.wire import MALO


def test_they_have_no_reference_days_and_no_reason_code(empty, edmd, tmp_path):
    open_store(unpack(1, tmp_path / "unpacked"), "in place", empty, edmd)
    monday = {"malo_id": MALO, "period_from": "2025-07-07", "period_to": "2025-07-07"}

    with empty.process.running() as process:
        told = ask(process, "north", "/methods/ExplainBillingPeriod", monday)

    [gap] = told["substitutes"]
    [billed] = (one["values"] for one in told["total"] if one["kind"] == "SUBSTITUTE")
    for name in ("dtm_from", "dtm_to", "quantity_kwh", "delivery_id", "method"):
        assert gap[name] == billed[name]
    assert gap["reference_days"] == []
    assert (gap["level_factor"], gap["scaling"], gap["reason_code"]) == (None, None, None)

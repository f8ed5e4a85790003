"""`edmd orders`."""

import pytest

from tests.support.wire import MALO, OTHER_MALO, joined, readings

CREATE = (
    *("orders", "create", "--malo", MALO),
    *("--anlass", "zwischenablesung", "--role", "lf", "--on", "2025-07-07"),
)
PARTNER = "9900000000004"
CAMPAIGN = ("orders", "campaign", "--nb", PARTNER, "--year", 2024)


def listed(edmd, *arguments):
    return edmd("orders", *arguments, "--json").json["orders"]


def test_an_order_goes_from_creation_to_its_reading(edmd):
    created = edmd(*CREATE, "--until", "2025-07-20", "--ordered-by", PARTNER, "--json").json
    order_id = created["order"]["order_id"]

    assert edmd(*CREATE).out.startswith("That reading was ordered before\n")
    assert "BEAUFTRAGT, overdue" in edmd("orders", "dispatch", order_id, "--msb", PARTNER).out
    row = edmd("orders", "overdue").out.splitlines()[2].split()
    assert row[:5] == [order_id, MALO, "ZWISCHENABLESUNG", "2025-07-07", "2025-07-20"]

    done = edmd("orders", "complete", order_id, "--kwh", "1200.5", "--at", "2025-07-08")

    assert "1200.5 kWh" in done.out
    [order] = listed(edmd, "list", "--status", "ausgefuehrt")
    assert (order["zaehlerstand_kwh"], order["msb_mp_id"]) == ("1200.500000", PARTNER)
    assert order["ausgefuehrt_am"] == "2025-07-07T22:00:00+00:00"
    assert edmd("orders", "overdue").out == "No orders.\n"
    assert edmd("orders", "cancel", order_id).status == 1


def test_a_campaign_is_run_and_reported(edmd, client):
    client.put(joined(readings(["1"]), readings(["1"], malo_id=OTHER_MALO)))

    assert edmd(*CAMPAIGN, "--dry-run", "--json").json["created"] == 2
    assert "1 ordered now, 0 before, 0 excluded, 1 left" in edmd(*CAMPAIGN, "--max", 1).out
    assert edmd(*CAMPAIGN).out.startswith("Ordered 1 annual reading for 2024\n")
    first, second = (order["order_id"] for order in listed(edmd, "list", "--year", 2024))
    edmd("orders", "complete", first, "--kwh", 7)
    edmd("orders", "fail", second, "--reason", "kein-zutritt")

    assert edmd("orders", "report", "--year", 2024).out.splitlines() == [
        "2 annual readings ordered for 2024, 50.00% of them read",
        "  Read       1",
        "  Open       0 ordered, 0 dispatched; 0 late",
        "  Cancelled  0",
        "  Failed     1; 1 still owed",
        "             1 KEIN_ZUTRITT",
    ]
    assert edmd("orders", "report", "--year", 2024, "--json").json["ablesequote"] == "0.5000"
    assert edmd("orders", "report", "--year", 2023, "--json").json["ablesequote"] is None


def test_a_dry_run_leaves_an_order_as_it_is(edmd):
    assert "dry run" in edmd(*CREATE, "--dry-run").out
    assert listed(edmd, "list") == []
    order = edmd(*CREATE, "--json").json["order"]

    for verb, *options in (
        ("dispatch",),
        ("complete", "--m3", 1),
        ("cancel", "--note", "moved away"),
        ("fail", "--reason", "ZAEHLER_DEFEKT"),
    ):
        assert "dry run" in edmd("orders", verb, order["order_id"], *options, "--dry-run").out

    assert listed(edmd, "list") == [order]
    assert edmd("orders", "cancel", order["order_id"], "--json").json["status"] == "STORNIERT"


@pytest.mark.parametrize(
    ("changes", "words"),
    [(("--anlass", "urlaub"), "LIEFERBEGINN, LIEFERENDE"), (("--on", "7.7.2025"), "not a date")],
)
def test_a_bad_order_is_explained(edmd, changes, words):
    result = edmd(*CREATE, *changes)

    assert result.status
    assert words in result.err

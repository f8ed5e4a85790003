from tests.support.wire import MALO, OTHER_MALO, joined, readings

MONDAY = ("--from", "2025-07-07", "--to", "2025-07-07")


def test_it_bills_the_named_locations_or_all(edmd, wire):
    wire.put(joined(readings([0.25] * 96), readings([1.5], malo_id=OTHER_MALO)))

    named, everything = edmd("billing", MALO, *MONDAY), edmd("billing", *MONDAY, "--json")

    assert named.status == 0
    assert [" ".join(line.split()) for line in named.out.splitlines()[2:]] == [
        f"{MALO} STROM 24 KWH - - 1 100 MEASURED no"
    ]
    assert [
        (period["total_kwh"], period["billing_blocked"])
        for period in everything.json["billing_periods"]
    ] == [("24.000000", False), ("1.500000", True)]


def test_a_location_with_nothing_to_bill_fails_it(edmd, wire):
    wire.put(readings([1]))

    result = edmd("billing", MALO, *MONDAY, "--export")

    assert (result.status, result.err) == (1, f"edmd: nothing to bill for {MALO}\n")

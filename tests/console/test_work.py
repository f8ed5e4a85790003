"""An operator's work, done in a browser and checked against the server."""

import json
from decimal import Decimal

from playwright.sync_api import expect

from tests.console.steps import MONDAYS_PAGE, button, confirm, figure, panel, preview
from tests.rpc.helpers import ERROR_CODE, correct, correction, slot
from tests.support.wire import MALO, OTHER_MALO, QUARTER, joined, readings

MARKUP = "<img src=x onerror=alert(1)> & <b>{name}</b>"


def monday_with(value, at=40):
    return readings([0.25] * at + [value] + [0.25] * (95 - at))


def test_from_the_worklist_to_a_substitute_and_its_audit_entry(console, wire, rpc):
    wire.put(joined(readings([1] * 40), readings([10] * 48, start=slot(48))))
    rpc.SetMasterData(rows=[{"malo_id": MALO, "first_day": "2025-07-07", "last_day": "2025-07-07"}])
    page = console()

    expect(panel(page, "Completeness by day").locator("[data-kind=BLOCKED]")).to_have_count(2)
    item = panel(page, "Worklist").get_by_role("row").filter(has_text="Gap")
    expect(item).to_contain_text("07.07.2025 10:00 – 12:00")
    item.get_by_role("link", name=MALO).click()
    expect(figure(page, "Grade").locator(".value")).to_have_text("F")

    button(page, "Substitute").click()
    page.get_by_label("Method").select_option(label="Linear interpolation")
    dialog = preview(page, Reason=MARKUP)
    expect(dialog).to_contain_text("44,000 kWh")
    assert len(wire.values()) == 88
    confirm(dialog)

    expect(figure(page, "Grade").locator(".value")).to_have_text("A")
    expect(figure(page, "Quantity")).to_contain_text("564,000 kWh")
    expect(panel(page, "Lastgang")).to_contain_text("Substituted")
    entry = panel(page, "History").get_by_role("row").filter(has_text="Substitution")
    for text in (MARKUP, "admin-", "07.07.2025 10:00 – 12:00", "44,000"):
        expect(entry).to_contain_text(text)
    assert wire.values()[40:48] == list(range(2, 10))

    page.get_by_role("link", name="Worklist").click()
    expect(page.get_by_role("row").filter(has_text=MALO)).to_contain_text("Unconfirmed")


def test_a_real_csv_is_understood_confirmed_and_undone(console, wire, samples):
    name = "lastgang/linz_netz_autumn.csv"
    (right,) = json.loads((samples / "expected.json").read_text())[name]["series"]
    page = console("import")

    page.get_by_label("Drop a file here").set_input_files(samples / name)
    expect(page.get_by_role("alert")).to_contain_text("“Location”")
    expect(button(page, "Confirm")).to_be_disabled()
    expect(page.get_by_label("Location", exact=True)).to_be_focused()
    page.keyboard.type(f"{MALO}\n")
    series = page.get_by_role("row").filter(has_text="30.10.2022 00:00 – 31.10.2022 00:00")
    expect(series).to_contain_text(f"{right['sum'].replace('.', ',')} kWh")
    assert wire.values() == []

    button(page, "Confirm").click()
    expect(panel(page, "Earlier imports")).to_contain_text("linz_netz_autumn.csv")
    assert (len(wire.values()), sum(wire.values())) == (right["count"], Decimal(right["sum"]))

    series.get_by_role("link").click()
    expect(panel(page, "Values")).to_contain_text("02:45 MESZ – 02:00 MEZ")
    page.go_back()
    button(page, "Undo").click()
    confirm(preview(page, Reason="wrong meter"))
    assert wire.values() == []


def test_a_correction_shows_in_the_earlier_state_and_in_a_settlements_diff(console, wire):
    wire.put(monday_with(ERROR_CODE))
    page = console("settlements")
    button(page, "Freeze a settlement").click()
    confirm(preview(page, Name="monday", From="7.7.2025", To="07.07.2025"))

    page.keyboard.type(f"/{MALO}\n")
    expect(figure(page, "Billing")).to_contain_text("Blocked")
    button(panel(page, "Needs attention"), "Correct").click()
    dialog = preview(page, New_value="0,125", Reason="error code")
    expect(dialog).to_contain_text("monday would differ by -4.294.967,170 kWh")
    dialog.get_by_label("New value").fill("0,5")
    expect(button(dialog, "Confirm")).to_be_disabled()
    confirm(preview(page))
    expect(figure(page, "Billing")).to_contain_text("Billable")

    button(page, "As known before").click()
    then_and_now = "4.294.991,045 kWhIntervals: 96Now 24,250 kWh (-4.294.966,795)"
    expect(figure(page, "Quantity")).to_contain_text(then_and_now)
    expect(panel(page, "Values").locator("[aria-current] strong")).to_have_text("0,500 kWh")
    expect(button(page, "Accept")).to_be_disabled()

    page.get_by_role("link", name="Settlements").click()
    page.get_by_role("link", name="monday").click()
    expect(panel(page, "What has changed since")).to_contain_text("-4.294.966,795 kWh")


def test_a_value_that_changed_after_the_preview_is_not_overwritten(console, wire, rpc):
    wire.put(monday_with(ERROR_CODE))
    page = console(MONDAYS_PAGE)
    button(panel(page, "Needs attention"), "Correct").click()
    dialog = preview(page, New_value="1", Reason="mine")

    correct(rpc, correction(40, 2))
    button(dialog, "Confirm").click()

    expect(dialog.get_by_role("alert")).to_contain_text("has changed in the meantime")
    assert wire.values()[40] == 2


def test_accepting_ordering_and_withdrawing(console, wire, rpc):
    wire.put(monday_with(-1))
    page = console(MONDAYS_PAGE)

    button(page, "Accept").click()
    confirm(preview(page, Reason="checked on site"))
    expect(figure(page, "Billing")).to_contain_text("Billable")

    button(page, "Order a reading").click()
    confirm(preview(page, Planned_for="01.08.2025", Reason="check the wiring"))
    expect(panel(page, "Reading orders")).to_contain_text("check the wiring")
    assert [order.geplant_am for order in rpc.ListReadingOrders().orders] == ["2025-08-01"]

    panel(page, "Deliveries").get_by_role("link").click()
    button(page, "Withdraw").click()
    dialog = preview(page, Reason="wrong meter")
    expect(dialog).to_contain_text("Intervals that go out of force96")
    confirm(dialog)
    expect(button(page, "Withdraw")).to_be_disabled()
    assert wire.values() == []


def test_zoomed_out_a_peak_stays_and_the_keyboard_reaches_it(console, wire):
    values = [0.25] * (60 * 96)
    values[1] = 1.5
    wire.put(readings(values))
    page = console(f"location/{MALO}?from=2025-07-07&to=2025-09-04")
    chart, readout = page.get_by_role("application"), panel(page, "Lastgang").locator(".readout")

    expect(chart.locator("canvas")).to_be_visible()
    chart.press("ArrowRight")
    expect(readout).to_contain_text("Mon 07.07.2025 00:00 – 02:001,000 – 6,000 kW")

    chart.press("+")
    expect(readout).to_contain_text("Drag to zoom")
    expect(chart).to_be_focused()
    chart.press("ArrowRight")
    chart.press("Enter")
    expect(page.get_by_label("Day", exact=True)).to_have_value("22.07.2025")


def test_german_with_several_spartes(console, wire):
    gas = readings([1000] * 24, slot(24), 4 * QUARTER, OTHER_MALO, "7-1:99.33.17", sparte="GAS")
    wire.put(gas)
    wire.put(readings([1] * 96, malo_id=OTHER_MALO))
    page = console(f"location/{OTHER_MALO}", locale="de-DE")

    expect(figure(page, "Menge")).to_contain_text("96,000 kWh")
    page.get_by_label("Sparte").select_option(label="Gas")
    expect(figure(page, "Menge")).to_contain_text("24.000,000 kWh")

    button(page, "English").click()
    expect(figure(page, "Quantity")).to_contain_text("24.000,000 kWh")


def test_empty_loading_and_failed_panels_say_so(console):
    page = console()
    expect(panel(page, "Worklist")).to_contain_text("Nothing is missing")
    expect(panel(page, "Tiers")).to_contain_text("Values in PostgreSQL0")

    held = []
    page.route("**/ListDeliveries", lambda route: held.append(route), times=1)
    with page.expect_request("**/ListDeliveries"):
        page.get_by_role("link", name="Deliveries").click()
    expect(page.get_by_role("main")).to_contain_text("Loading")
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    button(page, "Try again").click()
    expect(page.get_by_role("main")).to_contain_text("Nothing has been delivered.")


def test_an_erp_systems_states_are_imported_once_their_table_is_chosen(console, wire, tmp_path):
    rows = ["MaLo;Ablesedatum;Zählerstand", f"{MALO};02.01.2025;5", f"{MALO};03.01.2025;x"]
    (tmp_path / "states.csv").write_text("\n".join(rows))
    page = console("import")

    page.get_by_label("Drop a file here").set_input_files(tmp_path / "states.csv")
    expect(page.get_by_role("alert")).to_contain_text("it looks like readings")
    page.get_by_label("The file holds").select_option("readings")
    button(page, "Check again").click()
    expect(page.get_by_role("row").filter(has_text="it is no number")).to_contain_text("3")
    button(page, "Confirm").click()

    expect(panel(page, "Earlier imports")).to_contain_text("states.csv")
    assert wire.get(table="readings")["value"].to_pylist() == [5]

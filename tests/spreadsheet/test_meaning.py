"""Direction, Sparte and quality come from words that are understood, or from the data."""

import random

import pytest

from tests.spreadsheet.helpers import household, profile, read, refusal, rows_of, sun, table

IMPORT, EXPORT = "1-0:1.29.0", "1-0:2.29.0"


def series(text, **options):
    found = read(text, **options).understood.series
    return {(each.obis_code, each.sparte): float(each.total) for each in found}


def qualities(text, **options):
    return " ".join(quality for (quality,) in rows_of(read(text, **options), "quality"))


@pytest.mark.parametrize(
    ("headers", "code", "sparte"),
    [
        (
            "Wert|Menge|value|Gemessene Menge|Viertelstundenwerte|Wirkenergie|Lastgänge|Daten 1|"
            "Energiemenge in|Halle 3|Read Value|DE_load_actual|Wärmepumpe Keller|Strombedarf|"
            "Dachgeschoss - Verbrauch|Stromverbrauch Warmwasser|Restnetzbezug|Heizstrom|Afname|"
            "Énergie soutirée|Prelievo|Verbrauch Gasthaus|PV-Verbrauch|Netztarif",
            None,
            "STROM",
        ),
        (
            "Einspeiser|Überschusseinspeiser|Netzeinspeisemenge|PV Yield|PV|Solarertrag|"
            "Erzeugte Energie|Rücklieferung|Teruglevering|Injectie|Énergie injectée|"
            "Produzione|Energy Produced|To Grid|Wechselrichter 2|Gesamterzeugung|"
            "Tagesertrag|Energia immessa",
            EXPORT,
            "STROM",
        ),
        (
            "Wärmebedarf|Fernwärmebezug|Nahwärme|Heizwärmeverbrauch|Wärmelieferung|Wärmeleistung|"
            "Wärmemengenzähler|Thermische Energie|Heat demand|Warmte|Chaleur|Wärmepumpe Wärmemenge",
            None,
            "WAERME",
        ),
        ("Gasbedarf|Gesamtgasverbrauch|Gaslieferung|Gasverbruik|Consommation gaz", None, "GAS"),
    ],
)
def test_headers_are_understood_by_their_stems(headers, code, sparte):
    found = {header: series(table(f"von;{header} kWh", *"12")) for header in headers.split("|")}

    assert found == dict.fromkeys(found, {(code, sparte): 3})  # noqa: RUF024


@pytest.mark.parametrize("header", ["Dodávka", "Fjernvarme", "AS", "Windpark", "Batterie", "Dampf"])
def test_a_header_that_is_not_understood_is_a_question(header):
    assert f"column B '{header} kWh'" in refusal(table(f"von;{header} kWh", *"12"))


def test_a_base_load_and_a_daily_rhythm_show_consumption():
    found = read(profile("von;Bäckerei Wh", household)).understood

    assert [(each.obis_code, each.sparte) for each in found.series] == [(None, "STROM")]
    assert "taken for electricity that was drawn" in found.notes[0]


def test_other_shapes_show_nothing():
    gusts = random.Random(1)

    assert "--obis" in refusal(profile("von;Nordsee Wh", lambda _: gusts.randrange(900)))
    assert "--sparte" in refusal(profile("von;Teplo Wh", household, step=60))


@pytest.mark.parametrize(
    "text",
    [
        profile("von;Wh", sun, days=1),
        profile("von;W", lambda hour: sun(hour) + 3, step=60),
        profile("von;Wh", lambda hour: sun(hour) or ""),
        profile("von;Wh", lambda hour: 5 * (10 <= hour < 15)),
    ],
    ids=["a day", "with standby", "blank at night", "a block"],
)
def test_values_that_follow_the_sun_are_not_taken_for_consumption(text):
    assert "peak at noon" in refusal(text)


@pytest.mark.parametrize(
    ("header", "power"),
    [
        ("Wh", household),
        ("Wh", lambda hour: 500 * (7 <= hour < 17)),
        ("Wh", lambda hour: 500 * (hour < 6)),
        ("Wh", lambda _: 0),
        ("Bezug Wh", sun),
    ],
    ids=["a household", "a shift", "storage heating", "vacant", "as stated"],
)
def test_other_values_under_a_plain_header_are_consumption(header, power):
    assert list(series(profile(f"von;{header}", power))) == [(None, "STROM")]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Einspeisung kWh;kW", "1;4|2;8", {(EXPORT, "STROM"): 3}),
        ("Einspeisung kWh;kW", "1;8|2;0", {(IMPORT, "STROM"): 2, (EXPORT, "STROM"): 3}),
        ("Wärmemenge kWh;Leistung kW", "1;4|2;8", {(None, "WAERME"): 3}),
        ("Verbrauch m³;Verbrauch kWh", "1;11|2;22", {(None, "GAS"): 33}),
        ("Gas m³;kWh", "1;11|2;22", {(None, "GAS"): 33}),
        ("kWh;Typ", "1;Fernwärme|2;Fernwärme", {(None, "WAERME"): 3}),
        ("kWh;Solar;Wind;Heizgradtage", "1;5;3;1|2;6;3;1", {(None, "STROM"): 3}),
    ],
)
def test_a_column_takes_what_its_neighbours_show(header, cells, expected):
    assert series(table(f"von;{header}", *cells.split("|"))) == expected


def test_rows_state_direction_and_unit():
    header = (
        "Van (datum);Van (tijdstip);Tot (datum);Tot (tijdstip);EAN-code;Meter;Metertype;Register;"
        "Volume;Eenheid;Validatiestatus"
    )
    rows = [
        f'13-01-2025;{start};13-01-2025;{end};="541400000000000001";M1;Digitale meter;{cells}'
        for start, end in (("06:45:00", "07:00:00"), ("07:00:00", "07:15:00"))
        for cells in ("Afname Dag;0,5;kWh;Uitgelezen", "Injectie Dag;0,25;kWh;Geschat")
    ]
    text = "\n".join([header, *rows])

    assert series(text) == {(IMPORT, "STROM"): 1, (EXPORT, "STROM"): 0.5}
    assert qualities(text) == "MEASURED MEASURED ESTIMATED ESTIMATED"


def test_unknown_words_in_rows_get_their_meaning_from_an_option():
    labelled = {"Odběr": "1;kWh", "Dodávka": "8;кВт", "Jalová": "7;kWh"}
    text = "von;Typ;Wert;Einheit" + "".join(
        table("", *[f"{label};{cells}"] * 2) for label, cells in labelled.items()
    )
    words = ["odběr=Bezug", "Dodávka=Einspeisung", "Jalová=ignore", "кВт=kW"]

    assert series(text, word=words) == {(IMPORT, "STROM"): 2, (EXPORT, "STROM"): 4}


@pytest.mark.parametrize(
    ("other", "expected"),
    [("0,1;m³", (None, "GAS")), ("4,4;kW", (None, "STROM")), ("9;kvarh", (None, "STROM"))],
)
def test_of_rows_in_two_units_the_energy_is_read(other, expected):
    text = table("von;Wert;Einheit", other, other) + table("", "1,1;kWh", "1,1;kWh")

    assert series(text) == {expected: 2.2}


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("MM", "L1|L2|L3", "MEASURED SUBSTITUTED ESTIMATED"),
        ("MM", "L3|L3", "ESTIMATED ESTIMATED"),
        ("Messwert: VAL...gemessen, EST...rechnerisch ermittelt", "VAL|EST", "MEASURED ESTIMATED"),
        ("Art (E=Echtwert, S=Schätzwert)", "E|S", "MEASURED ESTIMATED"),
        ("Tipo", "Reale|Stimato", "MEASURED ESTIMATED"),
        ("Code", "220|67|220", "MEASURED SUBSTITUTED MEASURED"),
        ("geschätzt", "nein|ja", "MEASURED ESTIMATED"),
        ("estimated", "0|1", "MEASURED ESTIMATED"),
        ("Bemerkung", "|Urlaub|Wert geschätzt", "MEASURED MEASURED ESTIMATED"),
    ],
)
def test_known_statuses_count_under_any_header(header, cells, expected):
    assert qualities(table(f"von;kWh;{header}", *(f"1;{c}" for c in cells.split("|")))) == expected


def test_a_status_counts_that_first_comes_far_down():
    text = profile("von;kWh;", lambda _: "1;", days=22).removesuffix("\n") + "Ersatzwert\n"

    assert qualities(text).endswith("MEASURED SUBSTITUTED")


def test_a_header_may_call_all_its_values_estimates():
    assert qualities(table("von;Geschätzter Verbrauch kWh", *"12")) == "ESTIMATED ESTIMATED"
    assert qualities(table("von;Verbrauch inkl. Schätzwerte kWh", *"12")) == "MEASURED MEASURED"


@pytest.mark.parametrize(
    "cells", ["R|E|R", "V|E|V", "|*|", "0|0|192", "ok|ok|xyz", "a|b|geschätzt"]
)
def test_unknown_codes_that_vary_are_a_question(cells):
    message = refusal(table("von;kWh;Metodo", *(f"1;{cell}" for cell in cells.split("|"))))

    assert "column C 'Metodo' varies by row" in message


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Tarif", "A|B|A"),
        ("Zone", "HT|NT|NT"),
        ("WT", "Mo|Di|Di"),
        ("Wetter", "sonnig|Regen|Regen"),
        ("Feiertag", "0|0|1"),
        ("Temperatur", "3|3|4"),
        ("Typ", "RLM|RLM|RLM"),
        ("Zeile", "1|2|3"),
    ],
)
def test_columns_about_other_things_are_no_statuses(header, cells):
    text = table(f"von;kWh;{header}", *(f"1;{cell}" for cell in cells.split("|")))

    assert qualities(text) == "MEASURED MEASURED MEASURED"


def test_a_code_that_follows_the_clock_is_no_status():
    text = profile("von;kWh;Periodo", lambda hour: f"1;{'P1' if 8 <= hour < 20 else 'P3'}")

    assert series(text) == {(None, "STROM"): 288}


@pytest.mark.parametrize(
    ("header", "cells", "factor"),
    [
        ("Wandlerfaktor: 40\nvon;kWh", "1", 40),
        ("Stromwandler;200/5 A\nvon;kWh", "1", 40),
        ("Zähler;Wandlerfaktor;Ort\nZ1;2,5;Bonn\n\nvon;kWh", "1", 2.5),
        ("von;kWh;Wandlerfaktor", "1;40", 40),
        ("von;Verbrauch kWh (Wandlerfaktor 40)", "1", 40),
        ("Wandlerfaktor;40;nicht enthalten\nvon;kWh", "1", 40),
    ],
)
def test_a_stated_factor_is_a_question(header, cells, factor):
    text = table(header, cells, cells)

    assert f"--factor {factor} to multiply" in refusal(text)
    assert series(text, factor=1) == {(None, "STROM"): 2}
    assert series(text, factor=factor) == {(None, "STROM"): 2 * factor}


@pytest.mark.parametrize(
    "header",
    ["von;kWh inkl. Wandlerfaktor", "Wandlerfaktor;1,000\nvon;kWh", "Wandler;nein\nvon;kWh"],
)
def test_a_factor_that_changes_nothing_is_no_question(header):
    assert series(table(header, *"25")) == {(None, "STROM"): 7}

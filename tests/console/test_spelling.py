"""How the console writes and reads numbers and times, run in the browser."""

import pytest

REFUSED = None

NUMBERS = [
    ("quantity", ["999999999999.999999", "KWH"], "999.999.999.999,999999\xa0kWh"),
    ("quantity", ["0.100000"], "0,100"),
    ("difference", ["0.000001"], "+0,000001"),
    ("sum", [["0.1", "0.2", "9007199254.740993"]], "9007199255.040993"),
    ("subtract", ["-0.5", "0.25"], "-0.750000"),
    ("parseQuantity", ["1.234,5"], "1234.5"),
    ("parseQuantity", [" -0,25 "], "-0.25"),
    ("parseQuantity", ["0.250"], "0.250"),
    ("parseQuantity", ["1.234.567"], "1234567"),
    ("parseQuantity", ["1.250"], REFUSED),
    ("parseQuantity", ["1,234.5"], REFUSED),
    ("parseQuantity", ["0,1234567"], REFUSED),
    ("parseQuantity", ["1e3"], REFUSED),
]
TIMES = [
    ("dateTime", ["2025-07-06T22:00:00Z"], "07.07.2025 00:00"),
    ("dateTime", ["2025-10-26T00:30:00Z"], "26.10.2025 02:30 MESZ"),
    ("dateTime", ["2025-10-26T01:30:00Z"], "26.10.2025 02:30 MEZ"),
    ("parseDateTime", ["26.10.2025 02:30 mez"], "2025-10-26T01:30:00.000Z"),
    ("parseDateTime", ["30.3.2025 3:00"], "2025-03-30T01:00:00.000Z"),
    ("parseDateTime", ["1.1.2026"], "2025-12-31T23:00:00.000Z"),
    ("parseDateTime", ["26.10.2025 02:30"], REFUSED),
    ("parseDateTime", ["30.03.2025 02:30"], REFUSED),
    ("parseDateTime", ["31.02.2025 12:00"], REFUSED),
    ("parseDay", ["07/01/2025"], REFUSED),
    ("justBefore", ["2025-07-07T10:00:00Z"], "2025-07-07T09:59:59.999999Z"),
    ("justBefore", ["2025-07-07T10:00:00.123001Z"], "2025-07-07T10:00:00.123000Z"),
]

EACH_ROW = """async ([name, rows]) => {
    const module = await import(`./console/core/${name}.js`);
    return rows.map(([name, given]) => {
        try {
            return [name, given, module[name](...given)];
        } catch (error) {
            if (error instanceof RangeError) return [name, given, null];
            throw error;
        }
    });
}"""


@pytest.mark.parametrize(("module", "rows"), [("numbers", NUMBERS), ("time", TIMES)])
def test_each_row(visit, server, module, rows):
    answers = visit(server.http).evaluate(EACH_ROW, [module, rows])

    assert list(map(tuple, answers)) == rows

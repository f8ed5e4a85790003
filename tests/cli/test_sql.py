"""`edmd sql`."""

import io
import os
import signal
import subprocess

import pytest

from tests.support.queries import ENDLESS, await_queries
from tests.support.server import EDMD
from tests.support.wire import MALO, OTHER_MALO, readings

READS = 'SELECT malo_id, "from", value, sender_mp_id FROM meter_reads ORDER BY "from"'


def test_a_table_and_its_tiers_are_printed(edmd, wire):
    receipt = wire.put(readings(["0.1", "12.5"]))
    wire.put(readings(["7"]))

    result = edmd("sql", READS, "--as-of", receipt["recorded_at"])

    assert result.status == 0
    assert result.out.splitlines() == [
        "malo_id      from                      value  sender_mp_id",
        "-----------  --------------------  ---------  ------------",
        f"{MALO}  2025-07-06T22:00:00Z   0.100000  NULL",
        f"{MALO}  2025-07-06T22:15:00Z  12.500000  NULL",
        "",
        f"2 rows from the hot tier, as of {receipt['recorded_at'].replace('Z', '+00:00')}",
    ]


def test_an_empty_result_keeps_its_headings(edmd):
    headings, _, _, summary = edmd("sql", READS).out.splitlines()

    assert headings.split() == ["malo_id", "from", "value", "sender_mp_id"]
    assert summary.startswith("0 rows")


def test_json_is_printed_for_a_query_from_standard_input(edmd, wire, monkeypatch):
    wire.put(readings(["0.1", "0.2"]))
    monkeypatch.setattr("sys.stdin", io.StringIO("SELECT sum(value) AS kwh\nFROM meter_reads;\n"))

    answer = edmd("sql", "-", "--json").json

    assert answer["rows"] == [{"kwh": "0.300000"}]
    assert (answer["spans_tiers"], answer["touched_hot_tier"]) == (False, True)


def test_text_cannot_steer_the_terminal(edmd):
    result = edmd("sql", "SELECT '\x1b[2J\r\u202e[red]' AS \"\x07a\"")

    assert result.out.splitlines()[:3] == ["?a", "-----------", "?[2J??[red]"]


@pytest.mark.parametrize("query", ["SELECT nothing FROM meter_reads", "", "SELECT '\udcff'"])
def test_a_mistake_is_one_line(edmd, query):
    result = edmd("sql", query)

    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("edmd: ")
    assert result.err.count("\n") == 1


def test_the_summary_follows_the_rows_into_the_archive(edmd, wire):
    wire.put(readings(["1"]))
    wire.archive()
    assert "1 row without touching the hot tier" in edmd("sql", READS).out

    wire.put(readings(["2"], malo_id=OTHER_MALO))
    assert "2 rows from the hot and the cold tier" in edmd("sql", READS).out


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ending_the_command_stops_its_query(server, how, status):
    with subprocess.Popen(
        [EDMD, "sql", ENDLESS, "--url", server.url], env=os.environ | {"EDMD_TOKEN": server.token}
    ) as command:
        await_queries(server, 1)
        command.send_signal(how)
        assert command.wait(30) == status

    await_queries(server, 0)


def test_a_reader_that_has_seen_enough_causes_no_error(server):
    with subprocess.Popen(
        [EDMD, "sql", "SELECT * FROM range(200000)", "--url", server.url],
        env=os.environ | {"EDMD_TOKEN": server.token},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as command:
        assert command.stdout.readline().split() == [b"value"]
        command.stdout.close()
        assert (command.stderr.read(), command.wait()) == (b"", 0)

"""The SMGW registry over HTTP."""

import pytest

from tests.rpc.helpers import stored_rows
from tests.support.gateways import certificate, channel, hours_ago, register, session
from tests.support.server import gas_key
from tests.support.web import Web
from tests.support.wire import MALO, OTHER_MALO


def fleet_of(server, count):
    """Copies of the one registered gateway."""
    server.sql(
        f"""
        INSERT INTO gateways (tenant, malo_id, status, session, updated_us, checked_us)
        SELECT tenant, 'M' || n, status, replace(session, malo_id, 'M' || n), updated_us, checked_us
        FROM gateways, generate_series(2, {count}) AS n WHERE tenant = '{server.tenant}'
        """
    )


def test_a_sound_gateway_is_stored_as_it_was_sent(web):
    sent = session()

    answer = web.put(f"/smgw/{MALO}", json=sent)

    assert (answer.status_code, answer.content) == (204, b"")
    shown = web.get(f"/smgw/{MALO}").json()
    assert (shown["gateway_status"], shown["recent_issues"]) == ("OPERATIONAL", [])
    stored_channel = channel(max_power_kw="11.000000", valid_to=None)
    assert shown["session"] == sent | {"cls_channels": [stored_channel]}


def test_a_gateway_with_issues_is_stored_and_told_of_them(web):
    body = session(certificates=[certificate(12)], cls_channels=[channel(produktcode=" ")])
    del body["malo_id"]

    answer = web.put(f"/smgw/{MALO}", json=body)

    assert (answer.status_code, answer.json()["status"]) == (200, "accepted_with_compliance_issues")
    keys = ("issue_type", "severity", "cert_serial", "cert_type", "days_to_expiry", "channel_id")
    expected = [
        ["CERT_EXPIRING", "WARNING", "0A:17", "TLS", 12, None],
        ["CLS_NOT_COMPLIANT", "WARNING", None, None, None, "CLS-1"],
    ]
    for issues in (answer.json()["issues"], web.get(f"/smgw/{MALO}").json()["recent_issues"]):
        assert [[issue[key] for key in keys] for issue in issues] == expected


def test_a_preview_tells_of_the_issues_and_stores_nothing(web):
    answer = web.put(f"/smgw/{MALO}?dry_run=true", json=session(certificates=[]))

    assert [issue["issue_type"] for issue in answer.json()["issues"]] == ["TLS_CERT_MISSING"]
    assert web.get(f"/smgw/{MALO}").status_code == 404


def test_an_open_issue_stays_among_the_ten_recent_ones(web):
    for status in ["COMMUNICATION_FAULT", "OPERATIONAL"] * 11:
        register(web, status=status, certificates=[])

    first, *others = web.get(f"/smgw/{MALO}").json()["recent_issues"]

    assert (first["issue_type"], first["resolved_at"]) == ("TLS_CERT_MISSING", None)
    assert [issue["resolved_at"] > issue["detected_at"] for issue in others] == [True] * 9


def test_the_fleet_list_counts_the_issues_of_the_last_day(server, web):
    register(web, certificates=[])
    server.sql(f"UPDATE gateway_issues SET resolved_us = 1 WHERE tenant = '{server.tenant}'")
    register(web, last_contact_at=hours_ago(3))
    register(web, certificates=[certificate(3)])
    register(web, malo_id=OTHER_MALO, status="REVOKED", certificates=[])

    def listed(**query):
        keys = ("malo_id", "critical_issues_24h", "warning_issues_24h")
        sessions = web.get("/smgw", params=query).json()["sessions"]
        return [tuple(one[key] for key in keys) for one in sessions]

    assert listed() == [(MALO, 1, 1), (OTHER_MALO, 2, 0)]
    assert listed(status="OPERATIONAL") == [(MALO, 1, 1)]


def test_a_scan_finds_what_a_sweep_does_and_changes_nothing(server, web):
    assert web.get("/smgw/compliance").json()["compliance_pct"] == "100.00"
    statuses = {"A": "OPERATIONAL", "B": "REPLACED", "C": "COMMISSIONED", "D": "PROVISIONED"}
    for malo_id, status in statuses.items():
        register(web, malo_id=malo_id, status=status)
    server.sql(
        f"""
        UPDATE gateways SET session = session::jsonb || '{{"last_contact_at": "{hours_ago(3)}"}}'
        WHERE tenant = '{server.tenant}'
        """
    )
    before = stored_rows(server)

    scan = web.get("/smgw/compliance").json()

    assert stored_rows(server) == before
    assert scan | {"issues": [issue["malo_id"] for issue in scan["issues"]]} == {
        "sessions_scanned": 3,
        "sessions_with_issues": 1,
        "has_critical": True,
        "compliance_pct": "66.66",
        "issue_counts": {"COMMUNICATION_FAULT": 1},
        "issues": ["A"],
    }
    assert web.post("/smgw/compliance/scan").json() == scan
    assert len(web.get("/smgw/a").json()["recent_issues"]) == 1


def test_a_large_fleet_is_swept_and_listed_whole(server, web):
    register(web, certificates=[certificate(3)])
    fleet_of(server, 1500)
    register(web, malo_id="LAST", status="REVOKED")

    sweep = web.post("/smgw/compliance/scan").json()

    assert sweep["issue_counts"] == {"GATEWAY_REVOKED": 1, "CERT_EXPIRING": 1500}
    assert (len(sweep["issues"]), sweep["issues"][0]["malo_id"]) == (1000, "LAST")
    assert sum(one["warning_issues_24h"] for one in web.get("/smgw").json()["sessions"]) == 1500


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"malo_id": OTHER_MALO}, "malo_id is stated twice"),
        ({"status": "ASLEEP"}, "OPERATIONAL"),
        ({"device_id": "a\0b"}, "device_id"),
        ({"last_contact_at": "2026-07-01T08:00:00"}, "with a zone"),
        ({"last_contact_at": hours_ago(-3)}, "in the future"),
        ({"certificates": [certificate(valid_to="2024-02-29")]}, "before valid_from"),
        ({"certificates": [certificate(valid_to=20270630)]}, "is not a date"),
        ({"certificates": [certificate(revoked=True)]}, "unknown key"),
        ({"certificates": [certificate(), certificate(9)]}, "0A:17 is listed twice"),
        ({"certificates": [certificate()] * 65}, "at most 64"),
        ({"cls_channels": [channel(), channel()]}, "CLS-1 is listed twice"),
        ({"cls_channels": [channel(max_power_kw="-1")]}, "max_power_kw"),
    ],
)
def test_a_wrong_gateway_is_refused_with_its_cause(web, change, cause):
    answer = web.put(f"/smgw/{MALO}", json=session(**change))

    assert (answer.status_code, cause in answer.json()["message"]) == (422, True), answer.text
    assert web.get(f"/smgw/{MALO}").status_code == 404


def test_nobody_else_sees_the_fleet(server, web):
    register(web)

    with Web(server.process.fresh_tenant()) as other, Web(server, gas_key(server.tenant)) as gas:
        assert other.get("/smgw").json()["sessions"] == []
        assert other.get(f"/smgw/{MALO}").status_code == 404
        assert gas.put(f"/smgw/{MALO}", json=session()).status_code == 403


def test_an_erasure_removes_the_gateway_and_the_locations_channels_on_others(server, web, rpc):
    said = f"at {MALO}"
    texts = dict.fromkeys(["serial_number", "subject_cn", "issuer_cn"], said)
    register(web, certificates=[])
    register(
        web,
        malo_id=OTHER_MALO,
        **dict.fromkeys(["device_id", "firmware_version", "msb_mp_id"], said),
        certificates=[certificate(3, **texts)],
        cls_channels=[
            channel(produktcode=None),
            channel(malo_id=None, channel_id=said, device_type=said, produktcode=said),
        ],
    )

    rpc.EraseLocation(malo_id=MALO, reason="asked for")

    assert MALO not in str(stored_rows(server))
    assert web.get(f"/smgw/{MALO}").status_code == 404
    kept = web.get(f"/smgw/{OTHER_MALO}").json()
    assert [one["channel_id"] for one in kept["session"]["cls_channels"]] == ["at [erased]"]
    assert [issue["cert_serial"] for issue in kept["recent_issues"]] == ["at [erased]"]
    web.post("/smgw/compliance/scan")
    assert web.get(f"/smgw/{OTHER_MALO}").json()["recent_issues"] == kept["recent_issues"]

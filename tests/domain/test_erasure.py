"""What is struck from text and from documents."""

import pytest

from domain.erasure import Erased

MALO = "41373559241"


@pytest.mark.parametrize(
    ("malo_id", "text", "struck"),
    [
        (MALO, f"{MALO}/{MALO}", "[erased]/[erased]"),
        (MALO, f"2025{MALO}0707", "2025[erased]0707"),
        (MALO, "41373559240", "41373559240"),
        ("FLAT-1", "flat-1, flat-12, inflat-1", "[erased], flat-12, inflat-1"),
        ("FLAT-1", "2025flat-1.csv", "2025[erased].csv"),
        ("12", "no12 of 2012", "no[erased] of 2012"),
    ],
)
def test_an_id_in_text(malo_id, text, struck):
    assert Erased(malo_id).from_text(text) == struck


def test_a_document_loses_the_locations_entries_and_keeps_its_numbers():
    others = [{"malo_id": "B", "value": "12", "reason": "like 12"}]
    document = {"malo_id": "12", "count": 12, "items": [{"malo_id": "12"}, *others]}

    assert Erased("12").from_document(document) == {
        "malo_id": "[erased]",
        "count": 12,
        "items": [{"malo_id": "B", "value": "12", "reason": "like [erased]"}],
    }

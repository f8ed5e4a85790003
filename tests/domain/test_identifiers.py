"""Location ids, and the Prüfidentifikatoren that each table takes."""

import random

import pyarrow as pa
import pytest

from domain.errors import InvalidInput
from domain.identifiers import check_digits, normalise_locations, well_formed, wrong_check_digits
from domain.pids import check_pid
from domain.vocabulary import SeriesKind
from tests.domain.plain import ints

MELO = "DE0001234567890000000000000012345"


def plain_check_digit(stem):
    digits = [int(digit) for digit in f"{stem:010}"]
    return -(sum(digits[::2]) + 2 * sum(digits[1::2])) % 10


def test_check_digits_agree_with_the_plain_rule():
    stems = [0, 9_999_999_999, *random.Random(0).sample(range(10**10), 2000)]
    assert check_digits(ints(stems)).tolist() == [plain_check_digit(stem) for stem in stems]


@pytest.mark.parametrize(
    ("location", "wrong"),
    [
        ("41373559241", False),
        ("41373559248", True),  # This is what Luhn's rule gives.
        ("01373559245", False),
        ("4137355924", False),
        ("413735592480", False),
        ("4137355924X", False),
        (MELO, False),
    ],
)
def test_only_eleven_digits_have_a_check_digit(location, wrong):
    assert wrong_check_digits(pa.array(["A", location])).tolist() == [False, wrong]


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        (" 41373559241\n", "41373559241"),
        (MELO.lower(), MELO),
        ("meter-7", "METER-7"),
        ("a" * 40, "A" * 40),
        ("a" * 41, None),
        (" ", None),
        ("a b", None),
        ("a_b", None),
        ("a\nb", None),
        ("zähler", None),
        ("٤١٣٧", None),
    ],
)
def test_location_ids(sent, stored):
    normalised = normalise_locations(pa.array([sent]))
    assert (normalised[0].as_py() if well_formed(normalised)[0] else None) == stored


@pytest.mark.parametrize(
    ("pids", "taken_by"),
    [
        ([13025, 13018, 13008, 13019, 13009, 13015, 13016], SeriesKind.BILLING),
        ([13027], SeriesKind.TYP2),
        ([13005], SeriesKind.TRANSFER),
        ([13013], SeriesKind.ALLOCATION),
        ([13020, 13021, 13022, 13023, 13026], SeriesKind.REDISPATCH),
        ([13006, 13999, 0], None),
    ],
)
@pytest.mark.parametrize("kind", SeriesKind)
def test_a_pid_enters_one_table_at_most(pids, taken_by, kind):
    for pid in pids:
        if kind == taken_by:
            check_pid(pid, kind)
        else:
            with pytest.raises(InvalidInput, match=f"pid {pid} "):
                check_pid(pid, kind)

"""Finds the instant of each register state, which an ERP system mostly knows only by its day."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, mask_of
from domain.calendar import DAY_US, MINUTE_US, from_local_us
from edmd_flight.formats.records.dates import (
    Moments,
    date_texts,
    day_keys,
    is_first_of_month,
    read_moments,
)
from edmd_flight.formats.records.fields import Fields
from edmd_flight.formats.records.headers import DATE_IN_HEADER, Heading
from edmd_flight.formats.spreadsheet import spellings
from edmd_flight.formats.spreadsheet.sheet import matches
from edmd_flight.formats.spreadsheet.stamps import ABSENT


@dataclass(frozen=True)
class ReadTimes:
    instants_us: Ints
    """`ABSENT` where a record has no usable time."""
    is_day: Mask
    """Whether only a day is known. Its instant is midnight, even for gas."""


def read_times(fields: Fields, value_heading: Heading, meters: pa.Array) -> ReadTimes:
    """Read when one column's states were read: as its header says, or else as each row does."""
    heading = fields.heading("read_at")
    if in_header := DATE_IN_HEADER.search(value_heading.meant):
        heading, texts = value_heading, pa.repeat(in_header[0], len(fields))
    else:
        texts = _with_clocks(fields, date_texts(fields, heading))
        fields.reject(mask_of(texts.is_null()), "TIME", heading, "a date is required")
    moments = read_moments(fields, heading, texts)
    is_dated = moments.days != ABSENT
    is_timed = (moments.instants_us != ABSENT) | (moments.clocks_us > 0)
    # Among times of day, a bare date is midnight: Excel drops its 00:00.
    keys = day_keys(meters, moments.days)
    is_midnight = is_dated & ~is_timed & np.isin(keys, [keys[is_timed], keys[is_timed] + 1])
    if (is_bare := is_midnight & (moments.clocks_us == ABSENT)).any():
        texts = pc.if_else(is_bare, pc.binary_join_element_wise(texts, "00:00", " "), texts)
        moments = read_moments(fields, heading, texts)
    is_day = is_dated & ~is_timed & ~is_midnight
    days = np.where(is_dated, moments.days, 0) + (is_day & _counts_at_end(fields, moments, keys))
    # 23:59 is how many systems write the end of a day.
    clocks_us = np.where(moments.clocks_us >= DAY_US - MINUTE_US, DAY_US, moments.clocks_us)
    local_us = from_local_us(days * DAY_US + np.maximum(clocks_us, 0))
    instants_us = np.where(moments.instants_us != ABSENT, moments.instants_us, local_us)
    return ReadTimes(np.where(is_dated, instants_us, ABSENT), is_day)


def _with_clocks(fields: Fields, dates: pa.Array) -> pa.Array:
    """Join a column of times of day to the dates."""
    clocks = pc.utf8_lower(fields.text(fields.heading("time_of_day")))
    bare = pc.replace_substring_regex(dates, r"[ t]00:00(?::00)?$", "")
    is_apart = mask_of(clocks.is_valid()) & matches(bare, spellings.DATE)
    return pc.if_else(is_apart, pc.binary_join_element_wise(bare, clocks, " "), dates)


def _counts_at_end(fields: Fields, moments: Moments, keys: Ints) -> Mask:
    """A state of a month's last day closes that month, unless its meter is read daily."""
    if stamp := fields.options.stamp:
        return np.full(len(fields), stamp == "end")
    is_daily = np.isin(keys - 1, keys) | np.isin(keys + 1, keys)
    at_end = (moments.days != ABSENT) & is_first_of_month(moments.days + 1) & ~is_daily
    if (moments.clocks_us <= 0).any():
        last = ", and one of a month's last day at its end" if at_end.any() else ""
        fields.account.note(
            f"a state with no time counts at its day's start{last}; --stamp start or --stamp end "
            "decides for all"
        )
    return np.asarray(at_end)

"""Rows with two states of a register: the last bill's and this one's, or two meters'."""

import pyarrow as pa
import pyarrow.compute as pc

from edmd_flight.formats.records.fields import Fields
from edmd_flight.formats.records.headers import DATE_IN_HEADER, Heading

Columns = dict[str, pa.Array]

_NAMES = ("earlier_value", "earlier_read_at", "earlier_meter_number")


def earlier_headings(fields: Fields) -> list[Heading]:
    """The columns such as `Zählerstand alt`. They are read only if the file says when."""
    found = fields.headings.get("earlier_value", [])
    old_meters = fields.text(fields.heading("earlier_meter_number"))
    if "read_at" not in fields.headings or old_meters.null_count == len(old_meters):
        fields.headings.pop("earlier_meter_number", None)
    if found and not fields.headings.keys() & _NAMES[1:]:
        for each in (each for each in found if not DATE_IN_HEADER.search(each.meant)):
            fields.account.note(
                f"column {each} has no date, and was not read; --header 'COLUMN=earlier_read_at' "
                f"or {each.option('Zählerstand 31.12.2024')} gives it one"
            )
        found = [each for each in found if DATE_IN_HEADER.search(each.meant)]
        fields.headings["earlier_value"] = found
    if not found:
        for name in _NAMES:
            fields.headings.pop(name, None)
    return found


def earlier_and_present(fields: Fields, shared: Columns) -> tuple[Columns, Columns]:
    """Divide what a row says between its two states. With one date, they are a replacement."""
    present = shared["meter_number"]
    old = pc.coalesce(fields.identifiers(fields.heading("earlier_meter_number")), present)
    earlier = shared | {"meter_number": old, "lifecycle_state": pa.repeat("", len(fields))}
    if "earlier_read_at" in fields.headings or "earlier_meter_number" not in fields.headings:
        return earlier, shared
    is_replaced = pc.not_equal(old, present).fill_null(False)
    return (
        earlier | {"lifecycle_state": pc.if_else(is_replaced, "final", "")},
        shared | {"lifecycle_state": pc.if_else(is_replaced, "initial", shared["lifecycle_state"])},
    )


def without_restated(states: pa.Table) -> pa.Table:
    """Leave out each earlier state that another row has as its own, with its true quality."""
    names = ("gauge_id", "malo_id", "meter_number", "obis_code", "tariff", "direction", "value")
    times = states["read_at"].cast(pa.int64()).cast(pa.string())
    keys = pc.binary_join_element_wise(
        *(states[name] for name in names), times, " ", null_handling="replace"
    )
    own = keys.filter(pc.invert(states["is_earlier"])).combine_chunks()
    is_restated = pc.and_(pc.is_in(keys, own), states["value"].is_valid())
    return states.filter(pc.invert(pc.and_(states["is_earlier"], is_restated)))

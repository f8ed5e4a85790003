"""Updates and deletes raw readings. One statement makes a change and its audit entries."""

import pyarrow as pa

from domain.arrays import ints_of
from domain.gauges.raw import Raw
from domain.spans import Spans
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges.readings import bound, in_windows, listed

_KEY = "register, read_us, lifecycle, direction, type, tenant"
_FIXED = f"{_KEY}, period_from_us, created_in, format, unit, reading_id, meter_number"
_ENTER = f"""
    INSERT INTO gauge_audit (
        {_FIXED}, millionths, updated_in, action, operation, previous, restorable
    )
    SELECT {_FIXED}, millionths, NULL::bigint, 'CREATED', created_in, NULL::bigint, NULL::bigint
    FROM old WHERE updated_in IS NULL
    UNION ALL
"""
_IS_OLD = f"({', '.join(f'live.{name}' for name in _KEY.split(', '))}) = " + (
    f"({', '.join(f'old.{name}' for name in _KEY.split(', '))})"
)


def update_values(tx: Transaction, readings: Raw, operation: int) -> None:
    """Give the stored readings with these keys these values."""
    if len(readings):
        names = ("keys", "instants_us", "lifecycles", "directions", "types", "values")
        chosen = f"""
            SELECT reading.*, new_value
            FROM unnest({", ".join(f":{name}::bigint[]" for name in names)})
                AS new (key, at_us, stage, flow, kind, new_value),
            LATERAL (
                SELECT * FROM gauge_readings
                WHERE ({_KEY}) = (key, at_us, stage, flow, kind, :tenant) OFFSET 0
            ) AS reading
        """
        arrays = dict(zip(names, (*readings.business_key, readings.values), strict=True))
        _update(tx, chosen, operation=operation, **arrays)


def update_value(
    tx: Transaction, windows: Spans, reading_id: bytes, value: int, operation: int
) -> Spans:
    """Like those below, it returns the instants of the readings that it changed."""
    chosen = f"""
        SELECT reading.*, :value::bigint AS new_value FROM {in_windows("gauge_readings")}
        WHERE reading_id = :reading_id AND millionths <> :value
    """
    return _update(
        tx, chosen, operation=operation, reading_id=reading_id, value=value, **bound(windows)
    )


def restore_overwritten(tx: Transaction, windows: Spans, undone: int, operation: int) -> Spans:
    """Where the value that `undone` wrote still stands."""
    overwritten = f"""
        SELECT {_KEY}, reading_id, millionths AS written, restorable AS new_value
        FROM {in_windows("gauge_audit")} WHERE operation = :undone AND action = 'UPDATED'
    """
    # Undoing a later import must not bring back the value that is taken away here.
    tx.execute(
        f"""
        UPDATE gauge_audit AS later SET restorable = new_value FROM ({overwritten}) AS own
        WHERE (later.register, later.read_us, later.reading_id, later.tenant)
            = (own.register, own.read_us, own.reading_id, :tenant)
          AND operation > :undone AND restorable = written
        """,
        undone=undone,
        **bound(windows),
    )
    chosen = f"""
        SELECT gauge_readings.*, new_value
        FROM ({overwritten}) AS own JOIN gauge_readings USING ({_KEY}, reading_id)
        WHERE millionths = written AND millionths <> new_value
    """
    return _update(tx, chosen, operation=operation, undone=undone, **bound(windows))


def delete_reading(tx: Transaction, windows: Spans, reading_id: bytes, operation: int) -> Spans:
    return _delete(tx, windows, "reading_id = :id", operation=operation, id=reading_id)


def delete_created(tx: Transaction, windows: Spans, undone: int, operation: int) -> Spans:
    return _delete(tx, windows, "created_in = :undone", operation=operation, undone=undone)


def list_entries(tx: Transaction, windows: Spans, most_instants: int) -> pa.Table:
    """In each, `updated_us`, `updated_by` and `reason` are those of the entry."""
    shown = f"{_FIXED}, millionths, updated_in"
    rows = f"""
        SELECT {shown}, action, previous FROM {in_windows("gauge_audit")}
        UNION ALL
        SELECT {shown}, 'CREATED', NULL FROM {in_windows("gauge_readings")} WHERE updated_in IS NULL
    """
    return listed(tx, rows, windows, most_instants)


def _update(tx: Transaction, chosen: str, **parameters: object) -> Spans:
    sql = f"""
        WITH old AS ({chosen}), entered AS (
            {_ENTER}
            SELECT {_FIXED}, new_value, :operation, 'UPDATED', :operation, millionths, millionths
            FROM old
        )
        UPDATE gauge_readings AS live SET millionths = new_value, updated_in = :operation
        FROM old WHERE {_IS_OLD} RETURNING live.register, live.read_us
    """
    return _instants(tx.query(sql, **parameters))


def _delete(tx: Transaction, windows: Spans, condition: str, **parameters: object) -> Spans:
    sql = f"""
        WITH old AS (SELECT reading.* FROM {in_windows("gauge_readings")} WHERE {condition}),
        entered AS (
            {_ENTER}
            SELECT {_FIXED}, millionths, :operation, 'DELETED', :operation, NULL, NULL FROM old
        )
        DELETE FROM gauge_readings AS live USING old WHERE {_IS_OLD}
        RETURNING live.register, live.read_us
    """
    return _instants(tx.query(sql, **bound(windows), **parameters))


def _instants(changed: pa.Table) -> Spans:
    instants_us = ints_of(changed["read_us"])
    return Spans(ints_of(changed["register"]), instants_us, instants_us)

"""Erases a location's gauges with all that is stored of them. What they derived stays."""

import numpy as np

from domain.arrays import Ints, ints_of
from domain.erasure import Erased
from domain.gauges.raw import possible_registers
from domain.gauges.vocabulary import MAX_TARIFF
from edmd_flight.store.database import Transaction
from edmd_flight.store.scrubbing import parameters_of, scrub_documents, scrub_texts

_OWN = "gauges && ARRAY(SELECT gauge FROM gauges WHERE tenant = :tenant AND malo_id = :malo_id)"


def erase(tx: Transaction, erased: Erased) -> bool:
    """Returns whether the location had a gauge."""
    # Whoever knows how a sender forms its session ids could find the import by their digest.
    tx.execute(
        f"""
        UPDATE gauge_operations SET session_key = NULL
        WHERE tenant = :tenant AND session_id ~ :pattern AND (:everywhere OR {_OWN})
        """,
        **parameters_of(erased),
    )
    scrub_texts(tx, erased, "gauge_operations", ["session_id", "actor", "reason"], _OWN)
    scrub_documents(tx, erased, "gauge_operations", "receipt", _OWN)
    sql = "SELECT gauge FROM gauges WHERE tenant = :tenant AND malo_id = :malo_id"
    gauges = ints_of(tx.query(sql, malo_id=erased.malo_id)["gauge"])
    if len(gauges):
        delete_gauges(tx, gauges)
    return len(gauges) > 0


def delete_gauges(tx: Transaction, gauges: Ints) -> None:
    sql = "DELETE FROM gauges WHERE tenant = :tenant AND gauge = ANY(:gauges::bigint[])"
    tx.execute(sql, gauges=gauges)
    registers, _ = possible_registers(gauges, np.full(len(gauges), MAX_TARIFF))
    for table in ("gauge_readings", "gauge_audit", "gauge_statements"):
        sql = f"DELETE FROM {table} WHERE tenant = :tenant AND register = ANY(:keys::bigint[])"
        tx.execute(sql, keys=registers)
    involved = "tenant = :tenant AND gauges && :gauges::bigint[]"
    sql = f"DELETE FROM gauge_operations WHERE {involved} AND gauges <@ :gauges::bigint[]"
    tx.execute(sql, gauges=gauges)
    tx.execute(
        f"""
        UPDATE gauge_operations SET gauges = ARRAY(
            SELECT unnest(gauges) EXCEPT SELECT unnest(:gauges::bigint[]) ORDER BY 1
        ) WHERE {involved}
        """,
        gauges=gauges,
    )

"""The last evidence, taken when the faults are over and the clients have finished."""

from collections import defaultdict

from torture.clients import asking
from torture.clients.client import PERSISTENT
from torture.clients.roles import query_of, run_cycle
from torture.journal import read_journals
from torture.portfolio import TENANTS, to_us

ATTEMPTS = PERSISTENT // 20
REPEATED_READS = 12
CLOSING_READS = len(TENANTS) * (1 + len(asking.SHAPES))

_DOORS = {door.__name__: door for door in asking.SHAPES}


def read_everything(client):
    """Before a last cycle, and at the same instant after it by every door. Then old queries."""
    reads = [entry for entry in read_journals(client.setting.journals) if entry["event"] == "read"]
    for tenant in TENANTS:
        query = query_of(client.portfolio.everything)
        query = client.read(asking.flight_get, tenant, query, ATTEMPTS, is_closing=True) or query
        if run_cycle(client, tenant, ATTEMPTS):
            for ask in asking.SHAPES:
                client.read(ask, tenant, query, ATTEMPTS, is_closing=True)
        if tiers := client.call("status", tenant, _archive_status, ATTEMPTS):
            intervals = tiers["cold_rows"] + tiers["cold_superseded_rows"]
            client.journal.note("archived", tenant=tenant, intervals=intervals)
    for read in client.random.sample(reads, min(len(reads), REPEATED_READS)):
        query = read["query"] | {"as_of_us": read["as_of_us"]}
        client.read(_DOORS[read["door"]], read["tenant"], query, ATTEMPTS)


def list_what_is_stored(client):
    entries = read_journals(client.setting.journals)
    owners = {
        (write["gauge_id"], row[2]): write["label"]
        for write in entries
        if write["event"] == "write" and write["kind"] == "states"
        for row in write["rows"]
    }
    for tenant in TENANTS:
        for listings in (_deliveries, lambda connection: _gauge_imports(connection, owners)):
            found = client.call("listing", tenant, lambda way, of=listings: list(of(way)), ATTEMPTS)
            if found is None:
                raise RuntimeError(f"the servers do not list what they store for {tenant}")
            for listing in found:
                client.journal.note("listed", tenant=tenant, **listing)


def _archive_status(connection):
    return connection.wire.act("archive-status")


def _deliveries(connection):
    """With their withdrawals. What is derived from gauges is listed by its raw readings."""
    for delivery in _pages(connection, "ListDeliveries", "deliveries"):
        if delivery.source == "DERIVED":
            continue
        parts = delivery.parts
        if len(parts) < delivery.part_count:
            named = {"delivery_id": delivery.delivery_id}
            parts = list(_pages(connection, "ListDeliveryParts", "parts", **named))
        for label in set(map(_label, parts)):
            listing = {"label": label, "recorded_us": delivery.recorded_at.ToMicroseconds()}
            counts_rows = delivery.part_count == 1 and delivery.source != "AUTO_SUBSTITUTE"
            yield listing | ({"rows": delivery.receipt.received} if counts_rows else {})
        withdrawn = (part for part in parts if part.HasField("withdrawn_at"))
        for label, at_us in {
            (p.withdrawal_reason, p.withdrawn_at.ToMicroseconds()) for p in withdrawn
        }:
            yield {"label": label, "recorded_us": at_us}


def _label(part):
    """A correction keeps the sender of what it corrects, and a file has a real sender's id."""
    names = (part.reason, part.sender_mp_id, part.document_number)
    return next((name for name in names if name.startswith("w-")), str(names))


def _gauge_imports(connection, owners):
    counts = defaultdict(int)
    for state in connection.wire.get(table="readings").to_pylist():
        key = (state["gauge_id"], int(state["read_at"].timestamp()))
        counts[owners.get(key, str(key)), to_us(state["created_at"].isoformat())] += 1
    for (label, recorded_us), rows in counts.items():
        yield {"label": label, "recorded_us": recorded_us, "rows": rows}


def _pages(connection, method, field, **fields):
    page = connection.call(method, page_size=1000, **fields)
    yield from getattr(page, field)
    while token := page.next_page_token:
        page = connection.call(method, page_size=1000, page_token=token, **fields)
        yield from getattr(page, field)

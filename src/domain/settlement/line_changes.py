"""How two sets of a settlement's lines differ, and whose lines a change can reach."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from domain.erasure import PSEUDONYM_PREFIX
from domain.master_data.directory import Directory
from domain.obis import Direction
from domain.settlement.lines import FROZEN_LINES, LINES, OWNER, PARTIES, fingerprints
from domain.settlement.summary import TOTAL

_Line = dict[str, Any]


class ChangeCause(StrEnum):
    ADDED = "ADDED"
    REMOVED = "REMOVED"
    QUANTITY = "QUANTITY"
    MASTER_DATA = "MASTER_DATA"
    QUALITY = "QUALITY"
    """The worst quality, the coverage or the block."""
    SHAPE = "SHAPE"
    """The intervals differ, though nothing that a line says of them does."""


CHANGES = pa.schema(
    [
        *(FROZEN_LINES.field(name) for name in (*OWNER, "unit")),
        pa.field("before_kwh", TOTAL),
        pa.field("after_kwh", TOTAL),
        pa.field("delta_kwh", TOTAL, nullable=False),
        pa.field("causes", pa.list_(pa.string()), nullable=False),
    ]
)


def line_changes(before: pa.Table, after: pa.Table) -> pa.Table:
    """A row for each account and direction whose lines differ."""
    sides = [_comparable(before), _comparable(after)]
    old, new = (fingerprints(side, LINES.names) for side in sides)
    unmatched = pa.concat_tables(
        [
            sides[0].filter(pc.invert(pc.is_in(old, new))),
            sides[1].filter(pc.invert(pc.is_in(new, old))),
        ]
    )
    owners = pc.unique(fingerprints(unmatched, OWNER))
    were, are = (_by_owner(side, owners) for side in sides)
    named = [set(side["malo_id"].to_pylist()) for side in sides] if len(owners) else []
    rows = [
        _change(were[owner], are[owner])
        for owner in owners.to_pylist()
        if _is_news(were[owner], are[owner], named)
    ]
    return pa.Table.from_pylist(rows, CHANGES)


def with_dependants(malo_ids: pa.Array, directories: Sequence[Directory]) -> pa.Array:
    """The locations, and all whose lines can change with theirs."""
    pairs = [pair for directory in directories for pair in _dependencies(directory)]
    causes, effects = (pa.concat_arrays(list(side)) for side in zip(*pairs, strict=True))
    reached = pc.unique(malo_ids)
    while True:
        wider = pc.unique(pa.concat_arrays([reached, effects.filter(pc.is_in(causes, reached))]))
        if len(wider) == len(reached):
            return reached
        reached = wider


def _dependencies(directory: Directory) -> Iterator[tuple[pa.Array, pa.Array]]:
    for links in map(directory.links, Direction):
        malos, melos = map(directory.accounts.malo_ids.take, (links.owners.keys, links.melos))
        yield melos, malos
        # In a portfolio, a MeLo has a line of its own for as long as no MaLo bills from it.
        yield malos, melos
    uses = [(source, one.malo_id) for one in directory.formulas for source in one.sources]
    sources = pa.array([source for source, _ in uses], pa.string())
    meters = pa.array([meter for _, meter in uses], pa.string())
    yield sources, meters
    # A source has no line while a virtual meter restates it, and a plant's depends on its tenants.
    yield meters, sources


def _comparable(lines: pa.Table) -> pa.Table:
    """Nothing more is expected of an erased location, so its empty lines lapse unremarked."""
    erased = pc.starts_with(pc.field("malo_id"), PSEUDONYM_PREFIX)
    return lines.select(LINES.names).filter(~erased | (pc.field("interval_count") > 0))


def _by_owner(lines: pa.Table, owners: pa.Array) -> dict[str, list[_Line]]:
    keys = fingerprints(lines, OWNER)
    wanted = pc.is_in(keys, owners)
    grouped = defaultdict(list)
    for key, line in zip(
        keys.filter(wanted).to_pylist(), lines.filter(wanted).to_pylist(), strict=True
    ):
        grouped[key].append(line)
    return grouped


def _is_news(were: list[_Line], are: list[_Line], named: list[set[str]]) -> bool:
    """A meter or register that first reports after the period gets an empty line, which is none.

    Master data that puts a whole location into the period, or takes it out, is.
    """
    if were and are:
        return True
    lines = were or are
    has_moved = not all(lines[0]["malo_id"] in side for side in named)
    return any(
        line["interval_count"] or (has_moved and any(line[party] for party in PARTIES))
        for line in lines
    )


def _change(were: list[_Line], are: list[_Line]) -> dict[str, object]:
    before, after = (sum((line["total_kwh"] for line in side), Decimal(0)) for side in (were, are))
    return {name: (were or are)[0][name] for name in (*OWNER, "unit")} | {
        "before_kwh": before if were else None,
        "after_kwh": after if are else None,
        "delta_kwh": after - before,
        "causes": _causes(were, are, before != after),
    }


def _causes(were: list[_Line], are: list[_Line], totals_differ: bool) -> list[ChangeCause]:
    if not (were and are):
        return [ChangeCause.REMOVED if were else ChangeCause.ADDED]

    def differ(*names: str) -> bool:
        old, new = ([[line[name] for name in names] for line in side] for side in (were, are))
        return old != new

    # Lines for different stretches of time cannot be compared one by one.
    same_stretches = not differ("dtm_from", "dtm_to")
    verdicts = {
        ChangeCause.QUANTITY: totals_differ or (same_stretches and differ("total_kwh")),
        ChangeCause.MASTER_DATA: not same_stretches or differ(*PARTIES),
        ChangeCause.QUALITY: same_stretches
        and differ("quality", "coverage_pct", "billing_blocked"),
    }
    return [cause for cause, applies in verdicts.items() if applies] or [ChangeCause.SHAPE]

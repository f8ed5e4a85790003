"""Chooses the columns whose numbers are readings, so that no energy is read twice."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from domain.arrays import Floats
from domain.errors import InvalidInput
from domain.vocabulary import Sparte
from edmd_flight.formats.spreadsheet import spellings, words
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.numbers import NumberReader
from edmd_flight.formats.spreadsheet.sheet import Kind, matches
from edmd_flight.formats.spreadsheet.tables import Column, Role, Table
from edmd_flight.formats.spreadsheet.words import NO_FACTS, Flow, facts_of, says

ASK_VALUES = "--values states to store their differences, or --values intervals if they are none"

# Of two columns for one series, energy is read before power, and power before volume.
_UNIT_RANKS = {None: 0, "m3": 1, "l": 1, "kW": 2, "W": 2, "MW": 2}
_ENERGY_RANK = 3
_MIN_RISES = 3
_MIN_STEPS_FROM_ZERO = 100


def choose_values(table: Table, numbers: NumberReader, account: Account) -> list[Column]:
    columns = [column for column in table.having(Role.VALUE) if column.kind is not Kind.BLANK]
    if account.options.column:
        columns = [column for column in columns if column.is_chosen]
    else:
        columns = _likely(table, columns)
    return _one_for_each_series(table, _by_kind(table, columns, numbers, account), account)


def looks_like_states(values: Floats) -> bool:
    """Whether the values move only one way, by steps that are tiny beside them."""
    steps = np.diff(values)
    steps = -steps if len(steps) and steps.max() <= 0 else steps
    if (steps < 0).any() or np.count_nonzero(steps) < _MIN_RISES:
        return False
    is_large = values.max() > _MIN_STEPS_FROM_ZERO * np.median(steps[steps > 0])
    return bool(is_large and values.min() > 10 * steps.mean())


def _likely(table: Table, columns: list[Column]) -> list[Column]:
    columns = [column for column in columns if not says(words.FOREIGN, column.label)]
    labels = [words.folded(column.label) for column in columns]
    if "value" in labels and table.having(Role.UNIT):
        # edmd's own export repeats the exact value as a float.
        columns = [c for c, label in zip(columns, labels, strict=True) if label != "quantity kwh"]
    if any(facts_of(column.label).location for column in columns):
        is_total = matches(pa.array([c.label.lower() for c in columns]), spellings.TOTAL)
        columns = [
            column
            for column, total in zip(columns, is_total, strict=True)
            if not total or facts_of(column.label).location
        ]
    named = [
        column
        for column in columns
        if facts_of(column.label) != NO_FACTS
        or says(words.VALUE, column.label)
        or says(words.STATE, column.label)
    ]
    return named or [column for column in columns if column.label] or columns


def _by_kind(
    table: Table, columns: list[Column], numbers: NumberReader, account: Account
) -> list[Column]:
    """Register states are read only if the user asks for them."""
    wanted = account.options.values
    states = [column for column in columns if says(words.STATE, column.label)]
    if len(columns) > 1:
        states += [
            each for each in columns if each not in states and looks_like_states(numbers.peek(each))
        ]
    intervals = [column for column in columns if column not in states]
    if wanted == "states":
        return states or intervals
    if intervals or not states:
        for column in states:
            account.note(f"column {column} holds register states, which are not added")
        return intervals
    if wanted is None:
        account.ask(
            ASK_VALUES,
            f"column {states[0]} holds register states",
        )
    return states


def _one_for_each_series(table: Table, columns: list[Column], account: Account) -> list[Column]:
    rivals: dict[object, list[Column]] = defaultdict(list)
    for column in columns:
        facts = table.facts(column)
        is_reactive = facts.unit in ("kvarh", "kvar")
        if is_reactive and not (facts.obis or table.having(Role.OBIS) or column.is_chosen):
            account.note(f"column {column} is reactive energy with no OBIS code, and is left out")
            continue
        register = facts.obis or (facts.flow or Flow.IMPORT, facts.tariff, is_reactive)
        rivals[facts.location, register, facts.sparte or Sparte.STROM].append(column)
    chosen = []
    for candidates in rivals.values():
        ranks = [_UNIT_RANKS.get(table.facts(column).unit, _ENERGY_RANK) for column in candidates]
        best = [
            column for column, rank in zip(candidates, ranks, strict=True) if rank == max(ranks)
        ]
        # A day's sum may stand beside the day's first or last value.
        best = [each for each in best if not _is_occasional_sum(table, each)] or best
        if len(best) > 1:
            raise InvalidInput(
                f"columns {', '.join(map(str, best[:6]))} could each be the values of one series: "
                "choose one with --column, or give each its own location or OBIS code with --header"
            )
        chosen += best
    return chosen


def _is_occasional_sum(table: Table, column: Column) -> bool:
    filled = np.count_nonzero(table.sheet.kinds[column.index, table.rows])
    return says(words.SUM, column.label) and bool(2 * filled < len(table.rows))

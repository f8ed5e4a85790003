"""Assertions that the Flight tests share."""

from contextlib import contextmanager

import pyarrow as pa
import pytest

COUNTS = ("inserted", "superseded", "unchanged", "shadowed", "dropped")


@contextmanager
def refused(*phrases, reason="INVALID_INPUT", kind=pa.ArrowInvalid):
    """The block must fail for this reason, with these phrases and no trace of the server's code."""
    with pytest.raises(kind) as refusal:
        yield refusal
    message = str(refusal.value)
    assert message.startswith(f"{reason}: ")
    assert "Traceback" not in message
    assert ".py" not in message
    for phrase in phrases:
        assert phrase in message


def counts(receipt):
    """The counts that are not zero."""
    assert sum(receipt[name] for name in COUNTS) == receipt["received"]
    return {name: receipt[name] for name in COUNTS if receipt[name]}


def as_of(schema):
    return schema.metadata[b"as_of"].decode()


def rows(table):
    return list(zip(*table.to_pydict().values(), strict=True))


def recast(table, kind, *names):
    for name in names:
        table = table.set_column(table.schema.get_field_index(name), name, table[name].cast(kind))
    return table

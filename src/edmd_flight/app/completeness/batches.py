"""Divides a survey, so that neither its memory nor a small one's time grows with the portfolio."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.master_data.directory import melos_of
from edmd_flight.app.energy.book import Book
from edmd_flight.app.energy.directories import read_directory
from edmd_flight.app.use_case import Context
from edmd_flight.store.database import Transaction
from edmd_flight.store.formulas import find_definitions, find_users
from edmd_flight.store.master_data import find_terms_around

BATCH_LOCATIONS = 50_000


def batches(context: Context, malo_ids: pa.Array, as_of_us: int) -> Iterator[tuple[pa.Array, Book]]:
    """Locations that have nothing to do with any others, and their share of the portfolio."""
    while len(malo_ids):
        context.call.check_wanted()
        with context.reading() as tx:
            batch = _with_relatives(tx, malo_ids[:BATCH_LOCATIONS], as_of_us)
            directory = read_directory(context, tx, batch, as_of_us)
        asked = np.full(len(directory.accounts), True)
        yield batch, Book(context, as_of_us, directory, asked, is_portfolio=True)
        malo_ids = _without(malo_ids, batch)


def _with_relatives(tx: Transaction, malo_ids: pa.Array, as_of_us: int) -> pa.Array:
    """All that MeLos and formulas connect them with. Each round but the last finds more."""
    newly = malo_ids
    while len(newly):
        terms = find_terms_around(tx, newly, as_of_us)
        formulas = [one.formula for one in find_definitions(tx, newly, as_of_us)]
        formulas += find_users(tx, newly, as_of_us)
        names = [name for one in formulas for name in (one.malo_id, *one.sources)]
        related = [terms["malo_id"].combine_chunks(), melos_of(terms)[0]]
        related.append(pa.array(names, pa.string()))
        newly = _without(pa.concat_arrays(related).unique(), malo_ids)
        malo_ids = pa.concat_arrays([malo_ids, newly])
    return malo_ids


def _without(names: pa.Array, others: pa.Array) -> pa.Array:
    return names.filter(pc.invert(pc.is_in(names, others)))

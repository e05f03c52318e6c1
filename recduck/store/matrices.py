"""Read the interactions and the fitted weights into the engine's arrays, and write weights. Imports numba."""

from itertools import pairwise

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.interactions import Interactions
from recduck.engine.weights import Weights
from recduck.runtime.session import Session
from recduck.store.catalog import IndexMap

_WEIGHTS_PER_INSERT = 1_000_000


def load_stored_interactions(session: Session, item_count: int, feedback_weights: Array) -> Interactions:
    """Read the user-item pairs as of the last load or fit, in as many passes as the memory limit requires."""
    user_numbers, pair_counts = session.fetch_arrays("select user_no, items from recduck_user_codes")
    indptr = np.zeros(user_numbers.max(initial=-1) + 2, np.uint64)
    indptr[user_numbers + 1] = pair_counts
    pair_count = int(indptr.cumsum(out=indptr)[-1])
    indices = np.empty(pair_count, np.uint32)
    pass_offsets = np.linspace(0, pair_count, session.limits.count_passes(pair_count), endpoint=False)
    with session.progress("Reading the ratings", pair_count) as advance:
        for start, stop in pairwise([*np.searchsorted(indptr, pass_offsets), len(indptr) - 1]):
            # One sortable integer per pair: the user, the item, and the feedback type in the last two bits.
            (packed,) = session.fetch_arrays(f"""
                select user_no * 4294967296 + (item_no * 4 + standing + 1)
                from recduck_stored_pairs where user_no >= {start} and user_no < {stop}
            """)
            packed.sort()
            indices[indptr[start] : indptr[stop]] = packed
            advance(len(packed))
            del packed
    feedback_types = indices.astype(np.uint8) & 3
    indices >>= 2
    return Interactions(CsrMatrix(indptr, indices, item_count, feedback_types), feedback_weights)


def load_weights(session: Session) -> Weights:
    """Read the fitted weights one column at a time, to save memory. A plain scan always returns the same row order."""
    row_count, first, last = session.fetch_rows("select count(*), min(rowid), max(rowid) from recduck_weights")[0]
    row_id_bounds = np.linspace(first or 0, (last or 0) + 1, session.limits.count_passes(row_count) + 1).astype(int)

    def read_column(expression: str) -> Array:
        query = f"select {expression} from recduck_weights where rowid >= {{}} and rowid < {{}}"
        return np.concatenate([session.fetch_arrays(query.format(*bounds))[0] for bounds in pairwise(row_id_bounds)])

    rows, columns = read_column("item_no::uint32"), read_column("other_no::uint32")
    order = np.argsort(rows, kind="stable") if (rows[1:] < rows[:-1]).any() else slice(None)
    priors = session.con.execute("from recduck_priors").fetchnumpy()
    prior_items = priors.pop("item_no")
    item_count = 1 + max(int(numbers.max()) if len(numbers) else -1 for numbers in (rows, columns, prior_items))
    matrix = CsrMatrix.from_coordinates(
        rows[order], columns[order], (item_count, item_count), read_column("weight")[order]
    )
    if not len(prior_items):  # only the blend has priors and further columns
        return Weights(matrix)
    return Weights(
        matrix,
        {name: read_column(name)[order] for name in session.fetch_result("from recduck_weights limit 0").columns[3:]},
        {name: np.bincount(prior_items, values, item_count) for name, values in priors.items()},
    )


def write_weights(session: Session, weights: Weights, item_map: IndexMap) -> None:
    """Insert `weights` in item order, which is by popularity, so that the rows that most requests read are adjacent."""
    matrix, numbers = weights.matrix, item_map.numbers
    rows, entry_values = matrix.row_indices, {"weight": matrix.data, **weights.entry_values}
    with session.progress("Storing the weights", len(rows)) as advance:
        for start in range(0, len(rows), _WEIGHTS_PER_INSERT):
            chunk = slice(start, start + _WEIGHTS_PER_INSERT)
            columns = {"item_no": numbers[rows[chunk]], "other_no": numbers[matrix.indices[chunk]]}
            columns |= {name: values[chunk] for name, values in entry_values.items()}
            with session.register_arrays("recduck_weight_chunk", **columns) as table:
                session.con.execute(f"insert into recduck_weights by name from {table} order by item_no")
            advance(len(rows[chunk]))
    if weights.item_values:
        with session.register_arrays("recduck_item_priors", item_no=numbers, **weights.item_values) as table:
            session.con.execute(f"insert into recduck_priors by name from {table}")

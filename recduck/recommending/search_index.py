"""`recduck_search_items` for the engine. Imports NumPy and numba."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from recduck.engine.text_index import TextIndex
from recduck.recommending.backend import Rows
from recduck.store.cache import Source, cached
from recduck.store.snapshot import Snapshot


class _SearchIndex(NamedTuple):
    texts: TextIndex  # two texts per item: its title in lower case, and its normalized title
    genres: list[str | None]

    @property
    def nbytes(self) -> int:
        return self.texts.nbytes + 70 * len(self.genres)


def search_items(snapshot: Snapshot, words: list[str], n: int) -> Rows:
    index, catalog, counts = _load_index(snapshot), snapshot.catalog, snapshot.item_counts
    tables = _load_translation_tables(snapshot)
    items = index.texts.find([[word.translate(table) for table in tables] for word in words], _rank_items(snapshot), n)
    if (item_no := catalog.item_numbers.get(" ".join(words))) is not None:
        items = list(dict.fromkeys([snapshot.item_map.get_index(item_no), *items]))[:n]
    return [
        (
            catalog.item_ids[item],
            catalog.titles[item],
            index.genres[item],
            counts.users.item(item),
            counts.likes.item(item),
        )
        for item in items
    ]


@cached(Source.CATALOG)
def _load_index(snapshot: Snapshot) -> _SearchIndex:
    numbers, genres, *columns = snapshot.fetch_arrays(
        "select item_no, genres, lower_title, normalized_title from recduck_search_texts"
    )
    scatter = snapshot.item_map.scatter_values
    texts = TextIndex([scatter(numbers, column, "").tolist() for column in columns])
    return _SearchIndex(texts, scatter(numbers, genres.tolist(), None).tolist())


@cached(Source.ALL_DATA)
def _rank_items(snapshot: Snapshot) -> Array:
    """Return the indexes of all items, by likes and then by id."""
    return np.lexsort((snapshot.id_ranks, -snapshot.item_counts.likes)).astype(np.uint32)


@cached(Source(0), prefetch=False)
def _load_translation_tables(snapshot: Snapshot) -> list[dict[int, str]]:
    """Return what SQL's `lower` and `recduck_normalize_text` make of each character, for `str.translate`."""
    codes = f"select range::int as code from range(1, {0x20000}) where code not between {0xD800} and {0xDFFF}"
    translations = f"select code, {{}}(chr(code)) as translated from ({codes}) where translated <> chr(code)"
    return [dict(snapshot.fetch_rows(translations.format(name))) for name in ("lower", "recduck_normalize_text")]

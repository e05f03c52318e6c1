"""Substring search in short texts. A Bloom filter of each document's n-grams rules out most documents at once."""

from itertools import chain

import numpy as np
from numpy import ndarray as Array

from recduck.engine.jit import jit

_FILTER_WORDS = 4  # of 64 bits


class TextIndex:
    """Each document has one text in each of `fields`."""

    def __init__(self, fields: list[list[str]]) -> None:
        self._field_count = len(fields)
        self._arrays = _encode_texts([*chain.from_iterable(zip(*fields, strict=True))], len(fields))
        self.nbytes = sum(array.nbytes for array in self._arrays)

    def find(self, terms: list[list[str]], order: Array, n: int) -> list[int]:
        """Return the first `n` documents of `order` that match all `terms`.

        A term has a pattern for each field, and matches if any field contains its pattern. An empty one never does.
        """
        patterns = _encode_texts([*chain.from_iterable(terms)], 1)
        return _find_documents(*self._arrays, *patterns, self._field_count, order, n).tolist()


def _encode_texts(texts: list[str], texts_per_filter: int) -> tuple[Array, Array, Array]:
    """Return the UTF-8 bytes of all `texts`, their offsets, and their Bloom filters."""
    encoded = [text.encode(errors="replace") for text in texts]
    data, offsets = np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])
    return data, offsets, _build_filters(data, offsets, texts_per_filter)


@jit
def _build_filters(data: Array, offsets: Array, texts_per_filter: int) -> Array:
    filters = np.zeros(((len(offsets) - 1) // texts_per_filter, _FILTER_WORDS), np.uint64)
    for text in range(len(offsets) - 1):
        for start in range(offsets[text], offsets[text + 1]):
            ngram = 0
            for position in range(start, min(start + 3, offsets[text + 1])):
                ngram = ngram * 257 + data[position] + 1
                bit = (ngram * 2654435761 >> 24) % (64 * _FILTER_WORDS)
                filters[text // texts_per_filter, bit // 64] |= np.uint64(1) << np.uint64(bit % 64)
    return filters


@jit
def _find_documents(
    data: Array,
    offsets: Array,
    filters: Array,
    pattern_data: Array,
    pattern_offsets: Array,
    pattern_filters: Array,
    field_count: int,
    order: Array,
    n: int,
) -> Array:
    documents, size = np.empty(min(n, len(order)), np.int64), 0
    for document in order:
        is_match = True
        for first_pattern in range(0, len(pattern_filters), field_count):
            is_match = False
            for field in range(field_count):
                pattern, text, missing_bits = first_pattern + field, document * field_count + field, np.uint64(0)
                for word in range(_FILTER_WORDS):
                    missing_bits |= pattern_filters[pattern, word] & ~filters[document, word]
                if not missing_bits and _contains(
                    data[offsets[text] : offsets[text + 1]],
                    pattern_data[pattern_offsets[pattern] : pattern_offsets[pattern + 1]],
                ):
                    is_match = True
                    break
            if not is_match:
                break
        if is_match:
            documents[size] = document
            size += 1
            if size == len(documents):
                break
    return documents[:size]


@jit(inline="always")
def _contains(text: Array, pattern: Array) -> bool:
    for start in range(len(text) - len(pattern) + 1):
        length = 0
        while length < len(pattern) and text[start + length] == pattern[length]:
            length += 1
        if length == len(pattern):
            return length > 0
    return False

"""The row types of the results that `Database` and `Live` methods return."""

from datetime import datetime
from typing import NamedTuple


class Recommendation(NamedTuple):
    user_id: str | None  # None for a basket
    rank: int
    item_id: str
    title: str | None
    score: float
    source: str  # the model that produced the score


class Reason(NamedTuple):
    via: str
    label: str
    contribution: float


class SimilarItem(NamedTuple):
    rank: int
    item_id: str
    title: str | None
    score: float
    co_count: int


class SimilarItemFor(NamedTuple):
    for_item_id: str
    rank: int
    item_id: str
    title: str | None
    score: float
    co_count: int


class Companion(NamedTuple):
    rank: int
    item_id: str
    title: str | None
    score: float
    orders: int  # orders that contain both items; for a cart, `orders` and `lift` are those of the strongest pair
    lift: float


class CompanionFor(NamedTuple):
    for_item_id: str
    rank: int
    item_id: str
    title: str | None
    score: float
    orders: int
    lift: float


class Prospect(NamedTuple):
    rank: int
    user_id: str
    score: float


class SimilarUser(NamedTuple):
    rank: int
    user_id: str
    score: float
    co_count: int


class Prediction(NamedTuple):
    user_id: str
    item_id: str
    rating: float
    distance: float
    source: str


class GenreTaste(NamedTuple):
    genre: str
    likes: int
    dislikes: int
    delta: float
    membership: float


class Recorded(NamedTuple):
    user_id: str
    item_id: str
    rating: float | None
    amount: float | None


class Forgotten(NamedTuple):
    user_id: str
    item_id: str | None
    events: int


class NamedItem(NamedTuple):
    item_id: str
    title: str | None


class FoundItem(NamedTuple):
    item_id: str
    title: str | None
    genres: str | None
    users: int
    likes: int


class ModelInfo(NamedTuple):
    task: str
    model: str
    options: str
    summary: str


class Contender(NamedTuple):
    rank: int
    model: str
    ndcg: float | None
    recall: float | None
    coverage: float | None
    remark: str | None


class Health(NamedTuple):
    model: str
    fitted_at: datetime | None
    model_age_seconds: int | None
    copied_at: datetime  # when the replica was last copied from the database file
    waiting: int | None  # queued events; None if the inbox cannot be read
    fault: str | None  # the background thread's last error


class Info(NamedTuple):
    users: int
    items: int
    unrated_items: int
    genres: int
    events: int
    pairs: int
    likes: int
    incoming: int
    blocked_items: int
    scale_low: float | None
    scale_high: float | None
    like_at: float | None
    newest_at: datetime | None
    model: str
    fitted_at: datetime | None
    events_added_since_fit: int | None
    events_removed_since_fit: int | None
    format_version: int

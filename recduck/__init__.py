"""An embedded recommender: from a table of ratings to explained recommendations, in one DuckDB file."""

from recduck.errors import (
    RecduckError,
    UnavailableError,
    UnknownItemError,
    UnknownOptionError,
    UnknownUserError,
    UsageError,
)
from recduck.rows import (
    Companion,
    CompanionFor,
    Contender,
    Forgotten,
    FoundItem,
    GenreTaste,
    Health,
    Info,
    ModelInfo,
    NamedItem,
    Prediction,
    Prospect,
    Reason,
    Recommendation,
    Recorded,
    SimilarItem,
    SimilarItemFor,
    SimilarUser,
)
lazy from recduck.database import Database, connect  # DuckDB loads once the command line is ready for Ctrl-C
lazy from recduck.evaluation.result import Evaluation
lazy from recduck.loading.summary import LoadSummary
lazy from recduck.results import Choice, Result
lazy from recduck.serving.live import Live, live

__all__ = [
    "Choice", "Contender", "Database", "Evaluation", "Forgotten", "FoundItem", "GenreTaste", "Info", "LoadSummary",
    "ModelInfo", "Prediction", "Reason", "RecduckError", "Recommendation", "Recorded", "Result", "SimilarItem",
    "SimilarUser", "UnknownItemError", "UnknownOptionError", "UnknownUserError", "UsageError", "connect",
    "Health", "Live", "UnavailableError", "live",
    "Companion", "CompanionFor", "NamedItem", "Prospect", "SimilarItemFor",
]  # fmt: skip
__version__ = "0.3.0"

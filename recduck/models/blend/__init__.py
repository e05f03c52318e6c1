"""A learned sum of simple signals, stored as one table. See sql/models/blend.sql and signals.sql."""

from recduck.models.base import create_count_option
from recduck.models.item_model import ItemModel, ItemScorer
lazy from recduck.engine.weights import Weights
lazy from recduck.models.blend.scorer import BlendScorer
lazy from recduck.models.blend.signals import Signals, compute_signals, list_signal_names
lazy from recduck.models.blend.weights import INITIAL_COEFFICIENTS, combine_signals
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset


class Blend(ItemModel):
    name = "blend"
    summary = "A learned sum of co-rating, order, text, trends and reorders"
    options = {"k": create_count_option(400)}
    sql_files = ("alike", "signals", "blend")
    has_coefficients = True
    has_sorted_rows = False

    def build_fitted_score_sql(self, spec_sql: str) -> str:
        return "from recduck_blend_contributions('recduck_query_history')"

    def fit_weights(self, dataset: Dataset, spec: Spec, signals: Signals | None = None) -> Weights:
        """`signals` are used if they include all that `spec` needs, and otherwise computed."""
        prefixes = {name.partition(".")[0] for name in spec.coefficients or INITIAL_COEFFICIENTS}
        k, names = int(spec["k"]), {name for name in list_signal_names(dataset) if {name, "any"} & prefixes}
        if signals is None or signals.k != k or not names <= signals.requested_names:
            signals = compute_signals(dataset, k, names)
        return combine_signals(dataset, signals, spec.coefficients, k)

    def build_scorer(self, dataset: Dataset, spec: Spec, weights: Weights | None = None) -> ItemScorer:
        return BlendScorer(dataset, spec, weights or self.fit_weights(dataset, spec))

    def predicts_reorders(self, spec: Spec) -> bool:
        return any(name.startswith("own.") for name in spec.coefficients)

    def describe_coefficients(self, spec: Spec) -> list[str]:
        shares = {name[6:]: share for name, share in spec.coefficients.items() if name.startswith("share.")}
        listed = ", ".join(f"{name} {shares[name]:.0%}" for name in sorted(shares, key=lambda name: -shares[name]))
        reorders = "; and, for reorders, on each user's own habits" * self.predicts_reorders(spec)
        return [f"The {self.name} relies on: {listed}{reorders}."] if shares else []

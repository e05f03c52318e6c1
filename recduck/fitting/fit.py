"""Settle on a model, compute it on all the data, and store it."""

from recduck.errors import RecduckError, UsageError
from recduck.evaluation.options import EvaluationOptions
from recduck.models.item_model import ItemModel
from recduck.models.spec import Spec, is_auto, parse_spec
from recduck.results import Choice
from recduck.runtime.session import Session
from recduck.store import model_metadata, write
from recduck.store.settings import read_settings
from recduck.store.snapshot import Snapshot
from recduck.store.traits import update_trait_affinity
lazy from recduck.fitting.selection import select_model
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.matrices import write_weights


def needs_search(spec: Spec | None, plan: EvaluationOptions) -> bool:
    """Only `auto`, which is None here, or a blend that is yet to be learned."""
    return spec is None or spec.needs_training or bool(plan.split and spec.model.has_coefficients)


def choose_spec(snapshot: Snapshot, model: str, plan: EvaluationOptions) -> Choice:
    snapshot.settings.require_events("to fit")
    if snapshot.settings.is_empty:
        raise RecduckError("the database holds no ratings to fit; add some with `recduck load FILE`")
    spec = None if is_auto(model) else parse_spec(model, fitted=snapshot.settings.model).bind_fitted(None)
    if spec is None or needs_search(spec, plan):
        return select_model(snapshot, plan, spec)
    if plan.split:
        raise UsageError(f"--split says what the search validates on, and {spec} needs no search; leave it out")
    _check_storable(snapshot, spec)
    return Choice.from_unmeasured(spec.format_with_coefficients(snapshot.settings.model), str(spec))


def _check_storable(snapshot: Snapshot, spec: Spec) -> None:
    if not spec.ranking_model.has_weights and spec.ranking_model.build_score_sql(spec.sql) is None:
        raise UsageError(
            f"{spec.name} runs in Python, so SQL could not serve it; store its results with"
            f" `recduck recommend --all --model {spec} --into TABLE`"
        )
    spec.validate_data(snapshot)


def store_model(session: Session, spec: Spec, dataset: Dataset | None = None) -> None:
    """Needs an open transaction. `dataset` can reach users who are not in the file."""
    write.compact_incoming(session)
    model_metadata.drop_model(session)
    write.number_catalog_items(session)
    if isinstance(spec.ranking_model, ItemModel):
        weights = spec.ranking_model.fit_weights(dataset or Snapshot.from_session(session), spec)
        write_weights(session, weights, Snapshot.from_session(session).item_map)
    update_trait_affinity(session)
    model_metadata.record_fit(session, spec.canonical_text)


def update_model_after_load(session: Session) -> None:
    """Bring what was learned from the data up to date with a load, as far as that is quick."""
    if (stored := read_settings(session).model) and parse_spec(stored).ranking_model.has_weights:
        write.number_catalog_items(session)
        with session.create_temp_table("recduck_late", "from recduck_post_fit_items") as late:
            if session.fetch_rows(f"from {late} limit 1"):
                session.fetch_rows(
                    f"insert into recduck_weights by name from recduck_post_fit_weights('{late}') order by all"
                )
    update_trait_affinity(session)

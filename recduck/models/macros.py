"""The SQL that serves the models. The macros that choose among models are generated from the model classes."""

from collections.abc import Callable, Iterable
from functools import cache

from recduck.models.base import MODELS, RankingModel
from recduck.models.item_model import ItemModel
from recduck.models.spec import (
    ANONYMOUS_ORDER_MODEL,
    TRAIT_MODEL,
    UNFITTED_MODEL,
    Spec,
    choose_basket_model,
    choose_reorder_model,
    parse_spec,
)
from recduck.runtime.quoting import quote_literal
from recduck.store.schema import Schema
from recduck.store.sql_files import read_sql_file

FITTED_NEIGHBOR_SQL = "from recduck_fitted_neighbors('recduck_seed_item')"
_SPEC_SQL = "(select spec from recduck_spec)"
_SERVING_FILES = (
    "lookup",
    "search",
    "ranking",
    "recommend_fitted",
    "traits",
    "recommend",
    "similar",
    "rerank",
    "retail",
)
_AUDIENCE_ERROR = "audience() needs stored weights; run `recduck fit`, or ask with `recduck audience ITEM`"


def build_schema() -> Schema:
    shared_sql = [read_sql_file(name) for name in ("models/common", "models/weights")]
    model_sql = [*model.read_sql() for models in MODELS.values() for model in models.values()]
    model_names = tuple(MODELS["rank"])
    return Schema(
        "".join(dict.fromkeys([*shared_sql, *model_sql])),
        lambda fitted: _build_fitted_sql(fitted, model_names),
        "".join(read_sql_file(f"recommending/{name}") for name in _SERVING_FILES),
    )


def build_fitted_score_sql(spec: Spec, spec_sql: str) -> str | None:
    """Return the query for the contributions of `spec` from the stored weights, or None if they are not stored."""
    return spec.model.build_fitted_score_sql(spec_sql) if spec.is_stored and isinstance(spec.model, ItemModel) else None


@cache
def _build_fitted_sql(fitted: str | None, model_names: tuple[str, ...]) -> str:
    """Return the views and macros that depend on the fitted model."""
    auto, specs = parse_spec("auto", fitted=fitted), [parse_spec(name, fitted=fitted) for name in model_names]
    is_fitted_name = f"recduck_model_name(model) = '{auto.name}'" if auto.is_stored else "false"
    has_fitted_options = [_build_option_condition(auto, name) for name in auto.training_options]
    is_stored = " and ".join([is_fitted_name, *has_fitted_options * auto.is_stored])

    def build_dispatch(
        build_sql: Callable[[RankingModel], str | None], format_error: Callable[[str], str], stored_sql: str | None
    ) -> str:
        cases = [f"when {is_stored} then {quote_literal(stored_sql)}"] if stored_sql and auto.is_stored else []
        for spec in specs:
            query = build_sql(spec.ranking_model)
            result = f"error({quote_literal(format_error(spec.name))})" if query is None else quote_literal(query)
            cases.append(f"when recduck_model_name(model) = '{spec.name}' then {result}")
        cases.append("else error('unknown model ''' || model || '''; `recduck models` lists them')")
        return "table\nfrom query(case\n    " + "\n    ".join(cases) + "\nend)"

    fitted_score_sql = build_fitted_score_sql(auto, _SPEC_SQL)
    auto_score_sql = build_fitted_score_sql(auto, auto.sql) or auto.ranking_model.build_score_sql(auto.sql)
    return "".join(
        [
            _define_macro("recduck_auto()", auto.sql, "The spec that auto means."),
            _define_macro("recduck_is_stored()", str(auto.is_stored), "Whether stored weights serve auto."),
            _define_options_view(specs),
            read_sql_file("recommending/model_spec"),
            _define_macro(
                "recduck_basket_model(model)",
                f"case when model <> 'auto' then model when recduck_orders_alone() then"
                f" {quote_literal(ANONYMOUS_ORDER_MODEL)} else {quote_literal(choose_basket_model(fitted))} end",
                "The model that serves a basket.",
            ),
            _define_macro(
                "recduck_reorder_model(model)",
                f"case model when 'auto' then {quote_literal(choose_reorder_model(fitted))} else model end",
                "The model that ranks the items that a user has bought.",
            ),
            _define_macro(
                "recduck_fitted_contributions(model, k)",
                build_dispatch(lambda _: None, lambda _: _AUDIENCE_ERROR, fitted_score_sql),
                "One row per contribution of the fitted weights, for any number of histories.",
            ),
            _define_macro(
                "recduck_catalog_view_name(model)",
                f"case when {is_fitted_name} then 'recduck_stored_catalog' else 'recduck_catalog' end",
                "The view whose counts a model uses for ties and fallback items.",
            ),
            _define_macro(
                "recduck_named_model_contributions(model, k)",
                build_dispatch(lambda model: model.build_score_sql(_SPEC_SQL), _format_python_error, fitted_score_sql),
                "One row per contribution of a model.",
            ),
            _define_macro(
                "recduck_model_contributions(model, k)",
                "table\nwith recduck_named as (from recduck_named_model_contributions(model, k))\n"
                f"from query(case when model = 'auto' and k is null then {quote_literal(auto_score_sql)}"
                " else 'from recduck_named' end)",
                "recduck_named_model_contributions, with no dispatch to plan for the default model.",
            ),
            _define_macro(
                "recduck_model_item_neighbors(model, k)",
                build_dispatch(
                    lambda model: model.build_item_neighbor_sql(_SPEC_SQL), _format_neighbor_error, FITTED_NEIGHBOR_SQL
                ),
                "One row per neighbor of an item, by a model.",
            ),
            _define_macro(
                "recduck_model_user_neighbors(model)",
                build_dispatch(
                    lambda model: model.build_user_neighbor_sql(_SPEC_SQL),
                    lambda name: f"{name} does not compare users; use user-iif or user-cf",
                    None,
                ),
                "One row per neighbor of a user, by a model.",
            ),
            _define_macro(
                "recduck_trait_model()", parse_spec(TRAIT_MODEL).sql, "What auto means for a user who has only traits."
            ),
            _define_macro(
                "recduck_unfitted_model()",
                quote_literal(UNFITTED_MODEL),
                "What auto means until a fit, and for similar users.",
            ),
        ]
    )


def _format_python_error(name: str) -> str:
    fit_hint = f"store it with `recduck fit --model {name}`, or " * parse_spec(name).ranking_model.has_weights
    table_hint = f"store its results as a table with `recduck recommend --all --model {name} --into TABLE`"
    return f"{name} runs in Python; {fit_hint}{table_hint}"


def _format_neighbor_error(name: str) -> str:
    if parse_spec(name).ranking_model.has_weights:
        return _format_python_error(name)
    return f"{name} does not compare items; use item-cf, item-iuf or a fitted item model"


def _build_option_condition(fitted: Spec, name: str) -> str:
    """Return SQL for whether the macro arguments `model` and `k` give the option `name` its value in `fitted`."""
    default, value = fitted.model.all_options[name].default, fitted.options[name]
    text = "recduck_normalize_spec(model)"
    if name == "k":
        text = f"concat(':k=' || k || ',', {text})"
    if_omitted = f"case when contains(model, '=') then {default} else {value} end" if default != value else default
    return f"coalesce(recduck_option({text}, '{name}'), {if_omitted}) = {value}"


def _define_options_view(specs: Iterable[Spec]) -> str:
    rows = ",\n    ".join(
        f"({quote_literal(spec.name)}, {quote_literal(name)}, {option.default}::double, {spec.options[name]}::double,"
        f" {option.low}::double, {option.high}::double, {option.is_integer}, {option.needs_times},"
        f" {quote_literal(option.description)})"
        for spec in specs
        for name, option in spec.model.all_options.items()
    )
    return (
        f"create view recduck_options as\nfrom (values\n    {rows}\n)"
        " as options(name, option, default_value, fitted_value, low, high, is_integer, needs_times, description);\n"
        "comment on view recduck_options is 'Private. One row per option of a ranking model.';\n"
    )


def _define_macro(signature: str, body: str, comment: str) -> str:
    kind, name = "macro table" if body.startswith("table") else "macro", signature.partition("(")[0]
    return f"create macro {signature} as {body};\ncomment on {kind} {name} is 'Private. {comment}';\n"

"""Draw an evaluation: each metric against the swept value, or the models side by side."""

from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from recduck.errors import RecduckError, UsageError
from recduck.export import IMAGE_SUFFIXES, replace_atomically
lazy from recduck.evaluation.result import Evaluation


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise RecduckError("plots need matplotlib; install it with `pip install matplotlib`")


def plot(result: Evaluation, path: Path | None) -> Any:
    require_matplotlib()

    class InlineFigure(Figure):
        def _repr_png_(self) -> bytes:
            """A notebook shows this whether or not pyplot has been set up."""
            self.savefig(picture := BytesIO(), format="png", dpi=110)
            return picture.getvalue()

    if path and path.suffix.lower() not in IMAGE_SUFFIXES:
        raise UsageError(f"cannot tell the format of {path}; end its name in .png or .svg")
    if "coverage" in result.types:
        panels = {
            "ndcg": f"nDCG@{result.n}, with its 95% interval",
            "precision": f"Precision@{result.n}",
            "coverage": "Coverage",
            "popularity": "Popularity: mean ln(1 + users)",
        }
    elif "rows" in result.types:
        panels = {"rmse": "RMSE", "mae": "MAE", "answered": "Share answered"}
    else:
        raise UsageError("this experiment has no plot")
    rows = {row["model"]: row for row in result.dicts() if row["model"] not in result.unplotted}
    figure = InlineFigure(figsize=(13, 4 if result.curves else 1.2 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=not result.curves)
    for axis, (metric, title) in zip(axes, panels.items(), strict=True):
        (_curves if result.curves else _bars)(axis, result, rows, metric)
        axis.set_title(title, fontsize=11)
        axis.spines[["top", "right"]].set_visible(False)
    if result.curves:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    if path:
        with replace_atomically(path) as draft:
            figure.savefig(draft, format=path.suffix.lower()[1:], dpi=110)
    return figure


def _curves(axis: Any, result: Evaluation, rows: dict[str, dict[str, Any]], metric: str) -> None:
    for colour, (name, curve) in enumerate(result.curves.items()):
        values = sorted(curve)
        points = [rows[curve[value]] for value in values]
        axis.plot(values, [point[metric] for point in points], "o-", color=f"C{colour}", label=name)
        if metric == "ndcg" and all(point["ndcg_low"] is not None for point in points):
            edges = ([point[edge] for point in points] for edge in ("ndcg_low", "ndcg_high"))
            axis.fill_between(values, *edges, color=f"C{colour}", alpha=0.2, linewidth=0)
    swept = {*curve.values() for curve in result.curves.values()}
    for colour, label in enumerate((label for label in rows if label not in swept), len(result.curves)):
        if rows[label][metric] is not None:
            axis.axhline(rows[label][metric], color=f"C{colour}", linestyle="--", linewidth=1.2, label=label)
    if values[0] > 0 and values[-1] >= 8 * values[0]:
        axis.set_xscale("log")
        axis.minorticks_off()
    axis.set_xticks(values, [f"{value:g}" for value in values])
    axis.set_xlabel(result.swept)


def _bars(axis: Any, result: Evaluation, rows: dict[str, dict[str, Any]], metric: str) -> None:
    values = [row[metric] or 0 for row in rows.values()]
    margins = None
    if metric == "ndcg" and all(row["ndcg_low"] is not None for row in rows.values()):
        margins = [[abs(row[edge] - row["ndcg"]) for row in rows.values()] for edge in ("ndcg_low", "ndcg_high")]
    bars = axis.barh(list(rows), values, xerr=margins, height=0.65, capsize=3)
    axis.bar_label(bars, [f"{value:.3f}" for value in values], padding=4, fontsize=9)
    axis.margins(x=0.2)
    axis.set_ylim(len(rows) - 0.5, -0.5)

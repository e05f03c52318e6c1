"""The report for people: one HTML page that runs no script and fetches nothing. All text is escaped on its way in."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from recduck.evaluation.report_data import BASELINE, Example, Story
from recduck.evaluation.result import Evaluation

_THIRDS = ("Light users", "Medium users", "Heavy users")
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2433; background: #fff; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere; print-color-adjust: exact }
h2 { margin: 2.2rem 0 .3rem } h3 { margin: 1.4rem 0 .3rem; font-size: 1.05rem }
.lead { font-size: 1.25rem; background: #eef4fb; padding: .6rem 1.2rem; border-radius: .5rem }
.lead p { margin: .5rem 0 } small, th { color: #566073; font-size: .875rem }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; vertical-align: top; padding: .35rem .8rem .35rem 0; border-bottom: 1px solid #e1e5ec }
ol, ul { margin: 0; padding-left: 1.6rem; font-size: .9rem } mark { background: #d3f0dc; padding: 0 .2rem }
svg { width: 100%; height: 1.5rem; display: block; overflow: visible } text { font-size: .875rem; fill: #1d2433 }
.own { fill: #2563b0 } .other { fill: #a3adbd } line { stroke: #1d2433; stroke-width: 2 }
"""


class _Html(str):
    """Markup of ours. Any other text is escaped."""


def _tag(name: str, *children: object) -> _Html:
    inner = "".join(child if isinstance(child, _Html) else escape(str(child)) for child in children)
    return _Html(f"<{name}>{inner}</{name.split()[0]}>")


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> _Html:
    body = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
    return _tag("table", _tag("tr", *(_tag("th", cell) for cell in head)), *body)


def _bar(value: float, most: float, text: str, is_own: bool, low: float | None = None, high: float = 0) -> _Html:
    width, start, end = (f"{72 * x / (most or 1):.2f}%" for x in (value, low or 0, max(value, high)))
    return _tag(
        "svg",
        _tag(f'rect class="{"own" if is_own else "other"}" y="15%" height="70%" width="{width}"'),
        "" if low is None else _tag(f'line x1="{start}" x2="{end}" y1="50%" y2="50%"'),
        _tag(f'text x="{end}" dx="6" y="72%"', text),
    )


def page(result: Evaluation, story: Story) -> str:
    rows = {row.model: row for row in result}
    head = _Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>How good are the recommendations?</title><style>{_STYLE}</style>"
    )
    body = _tag(
        "body",
        _tag("h1", "How good are the recommendations?"),
        _tag('div class="lead"', *(_tag("p", text) for text in _headline(rows, story, result.n))),
        _tag(
            "p",
            "Part of the data was hidden. The lists were made from the rest, and then compared with what people liked"
            " or bought in the hidden part. No one saw these lists, so this measures how well they foresee, and not"
            " how much more they would sell.",
        ),
        *_models(rows, story, result.n),
        *_thirds(story),
        *_variety(story),
        _tag("h2", "A few real users"),
        _tag("p", "One is drawn at random from each group, whether or not their list did well."),
        *(part for example in story.examples for part in _example(example)),
        _tag("h2", "How it was measured"),
        *(_tag("p", _tag("small", note)) for note in result.notes),
    )
    return "<!doctype html>\n" + _tag('html lang="en"', _tag("head", head), body)


def _headline(rows: dict[str, Any], story: Story, n: int) -> list[str]:
    own, (lift, low, high) = rows[story.model], story.lift
    first = (
        f"For {own.hit_rate:.0%} of {own.users:,} users, a list of {n} from the model {story.model} held something"
        " that they then took."
    )
    if story.model == BASELINE:
        return [first, "That model is the list of bestsellers itself; add another to compare."]
    second = f"The bestsellers did so for {rows[BASELINE].hit_rate:.0%}."
    if lift is None or low is None or high is None:
        return [first, f"{second} There are too few hits to give a lift."]
    verdict = "it is better" if low > 1 else "it is worse" if high < 1 else "the two cannot be told apart"
    return [first, f"{second} That is a lift of {lift:.2f} times (95% interval {low:.2f} to {high:.2f}): {verdict}."]


def _name(model: str) -> str:
    return "bestsellers" if model == BASELINE else model


def _models(rows: dict[str, Any], story: Story, n: int) -> list[_Html]:
    hits, ndcg = max(row.hit_rate for row in rows.values()), max(row.ndcg_high or row.ndcg for row in rows.values())
    lines = [
        (
            _name(model),
            _bar(row.hit_rate, hits, f"{row.hit_rate:.1%}", model == story.model),
            _bar(row.ndcg, ndcg, f"{row.ndcg:.3f}", model == story.model, row.ndcg_low, row.ndcg_high or 0),
        )
        for model, row in rows.items()
    ]
    return [
        _tag("h2", "The models side by side"),
        _tag("p", "Ranking quality also rewards more hits, and hits nearer the top; 1 is a perfect list."),
        _table(["Model", "Lists with a hit", f"Ranking quality (nDCG@{n}), with its 95% interval"], lines),
    ]


def _thirds(story: Story) -> list[_Html]:
    most = max(max(row.own, row.other) for row in story.thirds)
    lines = [
        (
            _tag(
                "div", _THIRDS[row.third] if len(story.thirds) > 1 else "All users", _Html("<br>"), _tag("small", size)
            ),
            _bar(row.own, most, f"{row.own:.1%}", True),
            _bar(row.other, most, f"{row.other:.1%}", False),
        )
        for row in story.thirds
        for size in [f"{row.users:,} with {row.fewest:,} to {row.most:,} items"]
    ]
    return [
        _tag("h2", "Light and heavy users"),
        _tag("p", "Lists with a hit, by the length of the history. Busy users take more, so any list hits more often."),
        _table(["Users", _name(story.model), _name(BASELINE)], lines),
    ]


def _variety(story: Story) -> list[_Html]:
    both = story.spread.values()
    lines = [
        ("Items that reach anyone's list", *(f"{row.items:,} of {row.catalogue:,}" for row in both)),
        ("Places taken by the top 20 sellers", *(f"{row.top_share or 0:.0%}" for row in both)),
    ]
    if all(row.genres for row in both):
        lines.append(("Genres in a list, on average", *(f"{row.genres:.1f}" for row in both)))
    return [_tag("h2", "Variety"), _table(["", *map(_name, story.spread)], lines)]


def _example(user: Example) -> list[_Html]:
    def items(kind: str, titles: Iterable[object]) -> _Html:
        return _tag(kind, *(_tag("li", _tag("bdi", title)) for title in titles))

    listed = (_tag("mark", title, " ✓") if is_hit else title for title, is_hit in user.listed)
    head = [f"Their latest items, of {user.items:,}", "Their list (✓ then taken)", f"Also taken ({user.took:,} in all)"]
    return [
        _tag("h3", "User ", _tag("bdi", user.user_id)),
        _table(head, [(items("ul", user.history), items("ol", listed), items("ul", user.missed))]),
    ]

"""The report for people says what was measured, and users' text stays text."""

import math
import re
from html.parser import HTMLParser
from statistics import fmean, stdev

import pyarrow as pa
import pytest
from processes import ROOT

import recduck
from recduck.errors import RecduckError

HOSTILE = '</li><script>alert("x")</script><img src=x> &amp; '


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "report.html"
    with recduck.connect() as db:
        db.load(ROOT / "data" / "shop")
        db.block("POST")
        db.sql("update items set title = ? || title", [HOSTILE], write=True)
        return db.evaluate("item-cf", n=5, split="last", per_user=True, report=file), Page(file)


def test_the_headline_is_the_hit_rate_and_its_lift_over_bestsellers(measured):
    result, page = measured
    own, other = ([row.hits > 0 for row in result.per_user if row.model == name] for name in ("item-cf", "popular"))
    lift = fmean(own) / fmean(other)
    margin = 1.96 * stdev(a / fmean(own) - b / fmean(other) for a, b in zip(own, other, strict=True)) / len(own) ** 0.5
    assert f"For {fmean(own):.0%} of {len(own)} users, a list of 5 from the model item-cf" in page.text
    assert (
        f"{lift:.2f} times (95% interval {lift / math.exp(margin):.2f} to {lift * math.exp(margin):.2f})" in page.text
    )
    groups = [int(size) for size in re.findall(r"(\d+) with \d+ to \d+ items", page.text)]
    assert len(groups) == 3 and sum(groups) == len(own)


def test_the_page_is_self_contained_and_titles_stay_text(measured):
    _, page = measured
    assert "svg" in page.tags and not page.tags & {"script", "img", "link", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert sum(text.startswith(HOSTILE) for text in page.texts) >= 3 * 5


def test_a_report_on_next_to_no_data_says_so_and_a_wrong_one_is_refused(tmp_path):
    with recduck.connect() as db:
        db.load(pa.table({"user_id": ["<u>", "v"], "item_id": ["a", "b"]}))
        test = pa.table({"user_id": ["<u>"], "item_id": ["b"]})
        db.evaluate("item-cf", test=test, report=tmp_path / "r.html")
        page = Page(tmp_path / "r.html")
        assert "too few hits" in page.text and "<u>" in page.texts
        for options, message in (
            ({"report": tmp_path / "r.csv"}, "use the suffix .html"),
            ({"task": "predict"}, "lists"),
        ):
            with pytest.raises(RecduckError, match=message):
                db.evaluate(**{"report": tmp_path / "r.html", **options})

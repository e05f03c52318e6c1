"""A model is one file: every surface picks it up unaided."""

import json

from processes import start_python, wait_for_exit

TOY = '''
from recduck.models.base import Option, RankingModel


class Sequels(RankingModel):
    name = "sequels"
    summary = "The item whose id follows a liked one"
    options = {"gain": Option(2)}

    def read_sql(self):
        return ["""
create macro recduck_sequels_contributions(askers, history, spec) as table
select user_no, later.item_no, recduck_option(spec, 'gain') as contribution, own.item_no as via, null as label
from query_table(history)
join recduck_stored_catalog as own using (item_no)
join recduck_stored_catalog as later on later.item_id::int = own.item_id::int + 1
where standing = 2;
"""]
'''
USE = """
import json, sys
sys.path.append(sys.argv[1])
import toy
import recduck
from recduck.commands.main import run_command

with recduck.connect() as db:
    db.load([("u", 1), ("u", 5), ("v", 2), ("v", 6), ("v", 3)], header=False)
    asked = {"model": "sequels:gain=3", "fill": False}
    found = {
        "recommend": [db.recommend("u", **asked) for _ in range(4)],
        "macro": db.sql("from recommend('u', model := 'sequels:gain=3', fill := false)"),
        "why": db.why("u", 6, **asked),
        "all": db.recommend_all(**asked),
        "evaluate": db.evaluate("sequels", test=[{"user": "u", "item": 2}], n=1)[0].ndcg,
        "models": [row for row in db.models() if row.model == "sequels"],
    }
    db.fit("sequels")
    found["fitted"] = db.sql("select item_id, score from scores('u')")
print(json.dumps(found))
run_command(["recommend", "--help"])
"""


def test_a_toy_model_shows_everywhere(tmp_path):
    (tmp_path / "toy.py").write_text(TOY)
    with start_python("-c", USE, tmp_path, env={"COLUMNS": 300}) as child:
        ended = wait_for_exit(child)
    assert ended.code == 0, ended.err
    answers, help_text = ended.out.split("\n", 1)
    rows = [["u", 1, "2", None, 3, "sequels"], ["u", 2, "6", None, 3, "sequels"]]
    assert json.loads(answers) == {
        "recommend": [rows] * 4,
        "macro": rows,
        "why": [["5", "5", 3]],
        "all": rows,
        "evaluate": 1,
        "models": [["rank", "sequels", "gain=2, freshness=0", "The item whose id follows a liked one"]],
        "fitted": [["2", 2], ["6", 2]],
    }
    assert "sequels" in help_text

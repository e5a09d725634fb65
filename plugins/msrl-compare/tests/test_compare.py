import base64
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gymnasium import spaces

import msrl_core
from msrl_compare import compare, write_page
from msrl_core import InputError

IDLE, MARKET = "markets:idle", "markets:Market"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setattr("msrl_report.painter.Painter.draw", lambda *_: None)


def train(out, action, *overrides):
    config = {
        "algorithm": {"type": "q-learning", "learning_rate": 1e-6, "initial_value": 0},
        "env": MARKET,
        "steps": 20,
    }
    config |= {"eval": {"every": 10, "episodes": 1}, "callbacks": [{"type": "markets:Script", "action": action}]}
    return msrl_core.train(config, overrides, out=out, progress=False)


def test_contestants_play_the_same_episodes():
    result = compare([train("a", 3), IDLE, "random"], episodes=30)
    assert result.difference("a", 1) == (6, 6, 6)
    assert result.difference("a", 1, checkpoint="last") == (0, 0, 0)
    assert result.mean("a").high - result.mean("a").low > 2
    assert result.difference("random", 1).low < 3 < result.difference("random", 1).high
    assert compare([IDLE], {"env": MARKET}, episodes=30, seed=1).mean(0) != result.mean(1)


def test_json_lists_each_contestant_in_order(msrl):
    train("a", 3), train("b/seed-0", 1), train("b/seed-1", 2)
    status, out, _ = msrl(f"compare {IDLE} a b random --episodes 5 --json")
    rule, a, b, random = listed = json.loads(out)
    assert status == 0 and [list(each) for each in listed] == [["name", "mean_return", "returns", "interval"]] * 4
    assert [each["name"] for each in listed] == [IDLE, "a", "b", "random"]
    assert np.subtract([a["returns"], b["returns"]], rule["returns"]).tolist() == [[6] * 5, [3] * 5]
    assert random["interval"][0] < random["mean_return"] == np.mean(random["returns"]) < random["interval"][1]
    assert json.loads(msrl("compare a --episodes 5 --json --checkpoint last")[1])[0]["returns"] == rule["returns"]


def test_all_play_on_the_held_out_data_unless_it_is_overridden():
    entered = [train("plain", 1), train("held", 2, "eval.env.kwargs.price=10"), IDLE]
    for overrides, price in [((), 10), (["env.kwargs.price=3"], 3), (["eval.env=null"], 1)]:
        result = compare(entered, overrides, episodes=3)
        assert [result.difference(run, 2).value for run in (0, 1)] == [2 * price, 4 * price]


def test_a_run_keeps_its_own_view_of_the_task(caplog):
    wrapped = train("wrapped", 1, "env.wrappers=[markets:Doubled]", "env.kwargs.price=5")
    wide = train("wide", 2, "env.kwargs.sights=12")
    result = compare([train("a", 3), wrapped, wide], episodes=3)
    assert [result.difference(0, other) for other in (1, 2)] == [(4, 4, 4), (2, 2, 2)]
    assert "keeps its own env.wrappers" in caplog.text and "wide does not fit" in caplog.text


def test_a_cost_is_compared_by_its_mode():
    result = compare([train("a", 3, "eval.metric=bill", "eval.mode=min"), lambda _: 2], episodes=3)
    assert result.difference(0, 1, "bill") == (-4, -4, -4)
    assert ["bill", "a", "-4.00"] in [line.split()[3:6] for line in str(result).splitlines()]


def test_a_metric_that_no_episode_gives_leaves_the_returns(caplog):
    result = compare([IDLE, lambda _: 1], {"env": MARKET, "eval.metric": "absent", "eval.mode": "min"}, episodes=2)
    assert result.iqm(1).value - result.iqm(0).value == 2 and "only returns are compared" in caplog.text


def test_limits_are_reported_for_all():
    result = compare([train("a", 3, "algorithm.type=markets:Limited"), IDLE, lambda _: 3], episodes=3)
    assert result.mean(2, "bill_sum") == (9, 9, 9)  # 3 and then 6, since the bill is a running total
    assert [line.split()[-1] for line in str(result).splitlines()[2:6]] == ["yes", "yes", "yes", "no"]


def test_the_iqm_scales_each_task_from_its_worst_run_to_its_best():
    for price in (1, 100):
        for seed, action in enumerate([0, 1, 1, 3]):
            train(f"a/price-{price}/seed-{seed}", action, f"env.kwargs.price={price}")
    result = compare(["a", IDLE], episodes=2)
    assert [task.name.split()[1] for task in result.tasks] == ["kwargs.price=1", "kwargs.price=100"]
    assert (result.iqm("a").value, result.iqm("a", "last"), result.iqm(1).value) == (pytest.approx(1 / 3), (0, 0, 0), 0)
    assert len(result.to_json()[0]["returns"]) == 4
    with pytest.raises(InputError, match="has no run on"):
        compare(["a", "a/price-1"])


def test_an_environment_that_ignores_its_seed_is_named(caplog):
    compare([IDLE, IDLE], {"env": MARKET}, episodes=20)
    assert "different episodes" not in caplog.text
    compare([IDLE, IDLE], {"env": MARKET, "env.kwargs.unseeded": True}, episodes=20)
    assert "different episodes" in caplog.text


def test_a_rule_plays_dict_actions():
    from markets import Market

    class Mixed(Market):
        action_space = spaces.Dict(mode=spaces.Discrete(2), power=spaces.Box(0, 9, (1,)))

        def step(self, action):
            return 0, action["mode"] * action["power"][0], True, False, {}

    result = compare([lambda _: {"mode": 1, "power": np.array([4.5])}, "random"], {"env": Mixed}, episodes=200)
    assert result.mean(0).value == 4.5 and result.mean(1).low < 2.25 < result.mean(1).high


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "nothing to compare"),
        ("random", "env=CartPole-v1"),
        ("absent", "no folder absent"),
        ("empty", "holds no run"),
        ("mixed", "not seeds of one agent"),
        ("mixed/a steps=5", "no effect"),
        ("mixed/a --checkpoint worst", "worst"),
        ("mixed/a --out mine.html", "did not write it"),
        ("mixed/a --out page.png", "ends in .html"),
    ],
)
def test_mistakes_are_named(msrl, words, message):
    train("mixed/a", 1), train("mixed/b", 1, "algorithm.type=sarsa")
    Path("empty").mkdir(), Path("mine.html").write_text("mine")
    status, _, err = msrl(f"compare {words}")
    assert status == 2 and message in err and Path("mine.html").read_text() == "mine"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_the_page_stands_alone_and_keeps_text_as_text():
    name, note = '_<script>$\\x$ & "名"', "</td><iframe src=x>{{7*7}}"
    run = train("a", 3, f"env.kwargs.note='{note}'", "env.kwargs.api_key=hunter2")
    result = compare({name: [run, shutil.copytree(run, "b")], "rule": IDLE}, episodes=3)
    Path("page.html").write_text('<meta name="generator" content="msrl compare">')
    write_page(result, "page.html")
    page = Page("page.html")
    assert not page.tags & {"script", "iframe", "link"} and {name, note, "+6.00"} <= set(page.text)
    assert "hunter2" not in Path("page.html").read_text("utf-8") and len(page.links) == 4
    for link in page.links:
        picture = ElementTree.fromstring(base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")))
        assert name in "".join(picture.itertext())

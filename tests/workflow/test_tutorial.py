"""Runs the commands and the code of docs/tutorial.md as they are written there."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import msrl_core

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def python(*words, stdin=""):
    return subprocess.run([sys.executable, *words], input=stdin, capture_output=True, text=True, check=True).stdout


def test_the_config_shown_is_the_example():
    assert blocks("toml")[0] == (ROOT / "examples" / "inventory" / "inventory.toml").read_text()


@pytest.mark.slow
def test_the_tutorial(msrl, tmp_path):
    shutil.copytree(ROOT / "examples" / "inventory", tmp_path, dirs_exist_ok=True, ignore=lambda *_: ["runs"])
    printed = {}
    for line in "".join(blocks("sh")).splitlines():
        program, _, words = line.partition(" ")
        words, _, source = words.partition(" < ")
        if program == "msrl":
            printed[line] = msrl(words).out
        else:
            printed[line] = python(*shlex.split(words), stdin=source and Path(source).read_text())

    def score(command):
        return float(re.search(r"Mean return (\S+)", printed[command])[1])

    assert re.search("fit: .*ppo", printed["msrl check inventory.toml"])
    assert score("msrl eval runs/shop --episodes 500") >= 0.95 * score("python base_stock.py")
    assert score("msrl eval runs/busy --episodes 200") > score("msrl eval runs/shop --episodes 200 env.kwargs.demand=7")
    assert re.search(r"return +runs/fresh +\+", printed["msrl compare runs/fresh runs/tuned"])
    assert Path("compare.png").is_file()
    served = printed["python serve.py runs/busy < requests.jsonl"].splitlines()
    assert [list(json.loads(line)) for line in served] == [["order"]] * 3

    # The environment raises on an illegal action, so none was taken in all of the above.
    env = gymnasium.wrappers.TimeLimit(runpy.run_path("inventory.py")["Inventory"](demand=7), 91)
    agent, requests, orders = msrl_core.load("runs/busy"), [], []
    observation, _ = env.reset(seed=0)
    for _ in range(91):
        mask = env.unwrapped.action_masks()
        requests.append(json.dumps({"observation": observation, "mask": mask}, default=lambda array: array.tolist()))
        orders.append(agent.predict(observation, mask))
        assert mask[orders[-1]]
        observation, *_ = env.step(orders[-1])
    assert any("false" in request for request in requests) and len(set(orders)) > 2
    with pytest.raises(ValueError, match="There is room for"):
        env.step(31)

    serving, callback = scopes = [{"msrl_core": msrl_core}, {}]
    for code, scope in zip(blocks("python"), scopes, strict=True):
        exec(code, scope)  # noqa: S102
    assert serving["order"] == json.loads(served[0])["order"]
    assert 1024 < callback["run"].summary["steps"] < 150_000 and "lost_share" in callback["run"].metrics

    Path("inventory.py").unlink()
    *answers, refusal = python("serve.py", "runs/busy", stdin="\n".join([*requests, "{}"])).splitlines()
    assert [json.loads(answer)["order"] for answer in answers] == orders
    assert "error" in json.loads(refusal)

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError, Linear, value_at
from msrl_core.discovery import installed_registry
from msrl_runs.config.layers import read_layers
from msrl_runs.config.run import RunConfig, all_presets

CLEAN = {"algorithm": {"type": "ppo", "learning_rate": 0.0003, "hidden": [8]}, "env": "CartPole-v1", "steps": 100000}
TEXTS = {
    "a.toml": 'env = "CartPole-v1"\nsteps = 100_000\n[algorithm]\ntype = "ppo"\nlearning_rate = 3e-4\nhidden = [8]\n',
    "b.json": '{"algorithm": {"type": "ppo", "learning_rate": 3e-4, "hidden": [8]},\n'
    '"env": "CartPole-v1", "steps": 1e5}',
    "c.yaml": "algorithm:\n  type: ppo\n  learning_rate: 3e-4\n  hidden: [8]\nenv: CartPole-v1\nsteps: 1e5\n",
    "D.YML": "Algorithm: PPO\nalgorithm.Learning_Rate: '3e-4'\nalgorithm.hidden:\n- 8\n"
    "ENV: cartpole-v1\nsteps: 100_000\n",
}


def resolve(source, *overrides):
    return RunConfig.resolve(read_layers(source, overrides), installed_registry()).to_json()


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_config_as_people_save_it_equals_the_clean_one(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(TEXTS[name], encoding, newline=newline)
    assert json.dumps(resolve(tmp_path / name)) == json.dumps(resolve(CLEAN))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", b"seed = 1\nseed = 2\n", "line 2"),
        ("a.json", b'{"seed": 1, "seed": 2}', "'seed' is given twice"),
        ("a.yaml", b"seed: 1\nseed: 2", "duplicate key.*line 2"),
        ("a.yaml", b"seed: 1\nSeed: 2", "seed is given twice"),
        ("a.yaml", b"seed: !!python/object/apply:print [1]", "not valid YAML"),
        ("a.yaml", b"env: &loop {kwargs: [*loop]}", "contains itself"),
        ("a.yaml", b"", "no table"),
        ("a.json", b"[" * 100_000, "not valid JSON"),
        ("a.toml", "seed = 1".encode("utf-16"), "UTF-8"),
        ("a.toml", b"#" * 2**21, "larger than 1 MiB"),
        ("a.ini", b"", "ends in .toml"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        resolve(tmp_path / name)


def test_spaces_around_a_name_are_ignored(tmp_path):
    text = '{"algorithm": {"type": " dqn ", "activation": "Tanh "}, "env": " CartPole-v1"}'
    (tmp_path / "a.json").write_text(text)
    assert resolve(tmp_path / "a.json") == resolve(json.loads(text.replace(" ", "")))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "```toml\nseed = 1\n```", "Remove the Markdown fences"),
        ("a.json", "```json\n{}\n```", "Remove the Markdown fences"),
        ("a.yaml", "```yaml\nseed: 1\n```", "Remove the Markdown fences"),
        ("a.toml", "steps = 1\nseed =\xa01", r"'seed =\\xa01'. Replace tabs and special spaces"),
        ("a.yaml", "env:\n\ttype: tag", r"'\\ttype: tag'. Replace tabs"),
        ("a.json", '{"seed": 1,\n}', "no comma before a closing bracket"),
        ("a.json", "// mine\n{}", "'// mine'. JSON takes .* no comments"),
        ("a.json", "\n", "holds no table"),
        ("a.toml", "", "holds no table"),
        ("a.yaml", "algorithm: dqn\nenv: CartPole-v1\nsteps: 1,000", "steps is '1,000', but it must be a whole number"),
    ],
)
def test_a_config_that_was_pasted_or_mistyped_is_explained(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        resolve(tmp_path / name)


def test_aliases_cannot_make_a_small_file_endless(tmp_path):
    lines = ["a0: &a0 [0]"] + [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    (tmp_path / "a.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match="100,000 values"):
        resolve(tmp_path / "a.yaml")


def test_overrides_beat_the_file_which_beats_the_preset_which_beats_the_defaults():
    config = resolve(CLEAN, "algorithm.hidden=[4, 4]")["algorithm"]
    assert (config["hidden"], config["learning_rate"], config["gamma"], config["clip"]) == ([4, 4], 0.0003, 0.98, 0.2)
    assert resolve(CLEAN, "env=gym:CartPole-v1")["algorithm"]["gamma"] == 0.98
    assert resolve(CLEAN, "preset=false")["algorithm"]["gamma"] == 0.99


def test_a_budget_in_episodes_replaces_one_in_steps():
    config = resolve(CLEAN, "episodes=7")
    assert (config["steps"], config["episodes"]) == (None, 7)


@pytest.mark.parametrize(
    "text", ["algorithm.epsilon.end=0.5", "algorithm.epsilon={end = 0.5}", "algorithm.epsilon={end: .5}"]
)
def test_part_of_a_schedule_can_be_overridden(text):
    config = resolve({"algorithm": "dqn", "env": "CartPole-v1", "preset": False}, text)
    assert config["algorithm"]["epsilon"] == {"start": 1.0, "end": 0.5, "fraction": 0.15}


def test_a_linear_schedule_stays_at_its_end():
    schedule = Linear(start=10, end=2, fraction=0.5)
    assert [value_at(schedule, done) for done in (0, 0.125, 0.5, 2)] == [10, 8, 2, 2]


def test_the_callers_dict_is_not_changed():
    config = {"algorithm": {"type": "dqn", "epsilon": {"start": 1}}, "algorithm.epsilon.end": 0, "env": "CartPole-v1"}
    before = copy.deepcopy(config)
    resolve(config, "algorithm.epsilon.start=0.5")
    assert config == before


@pytest.mark.parametrize("entry", installed_registry().entries("algorithm"), ids=lambda entry: entry.name)
def test_every_preset_resolves_to_a_config_that_resolves_to_itself(entry):
    for env in ["gym:Other-v0", *" ".join(all_presets(entry.load())).split()]:
        data = {"data": {"path": "logs.csv"}} if entry.load().uses_data == "required" else {}
        config = json.loads(json.dumps(resolve({"algorithm": entry.name, "env": env, **data})))
        assert resolve(config) == config


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab:.-1e ", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "start", "every", 1]), inner),
    max_leaves=3,
)
KEYS = [
    "steps",
    "seed",
    "engine",
    "eval",
    "eval.metric",
    "log_info",
    "env",
    "env.number",
    "algorithm",
    "algorithm.clip",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_is_either_taken_or_explained(key, value):
    try:
        config = RunConfig.resolve(read_layers(CLEAN, {key: value}), installed_registry()).to_json()
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert resolve(config) == config


def test_a_no_break_space_in_yaml_is_found_on_its_own_line(tmp_path):
    (path := tmp_path / "run.yaml").write_text("algorithm:\n  type:\xa0ppo\n  gamma: 0.9\n", "utf-8")
    with pytest.raises(InputError, match="Line 2 has a no-break space"):
        read_layers(path)

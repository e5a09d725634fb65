"""Headers are compiled as a user would compile them, and compared with `predict`, as are mixed actions in any file."""

import re

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint, nn, ops

import msrl_compress
import msrl_core
from msrl_compress import export_cell
from msrl_compress.formats.c import operators
from msrl_core import InputError
from msrl_core.environment import DictSpace, Space, TupleSpace
from msrl_core.testing.tasks import Task

SANITIZED = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover"
CPP = "g++", "-x", "c++", "-std=c++11"
OTHERS = "onnx", "mindir"
slow = pytest.mark.slow


class Random(Task):
    observation_space = Space(20, np.float32, -2, 2)
    action_space = Space(2, np.float32, [2, -1], [6, 1])

    def show(self, cue):
        return self.observation_space.sample(self._generator)

    def action_mask(self):
        return np.ones(self.mask_space.shape, np.bool_)

    def reward(self, action):
        return np.zeros(self.reward_space.shape)


class Keys(Random):
    observation_space = DictSpace(
        {
            "a b": Space(2, np.float32, -30, 30),
            "a-b": Space((), np.int64, 3, 6),
            "*/ $int ??/\n温度": TupleSpace([Space((2, 2), np.uint8, 0, 255, discrete=False), Space(2, np.bool_)]),
        }
    )
    action_space, mask_space = Space(2, np.int32, [-1, 4], [2, 6]), Space(5, np.bool_)
    members = "observation_a_b", "observation_a_b_2", "observation_int_0", "observation_int_1"


class RareTypes(Random):
    observation_space = TupleSpace([Space(2, np.float64, -30, 30), Space((), np.int16, 3, 6), Space(2, np.int8, 0, 2)])
    members = "observation_0", "observation_1", "observation_2"


class Teams(Random):
    observation_space = Space(3, np.float32, -2, 2, batch_shape=4)
    action_space, mask_space = Space((), np.int32, 1, 5, batch_shape=4), Space(4, np.bool_, batch_shape=4)
    reward_space = Space((), np.float32, batch_shape=4)
    teams = {"ends": (3, 0), "second": (1,), "third": (2,)}


class Mixed(Random):
    action_space = DictSpace(
        {
            "power": Space((1,), np.float32, 0, 50),
            "mode": Space((), np.int32, 2, 5),
            "more": TupleSpace([Space((2, 1), np.int8, 0, 2), Space((), np.float32, -1, 1)]),
        }
    )
    mask_space = Space(7, np.bool_)
    outputs = "action_power", "action_mode", "action_more_0", "action_more_1"


class MixedTeams(Teams):
    action_space, mask_space = Mixed.action_space.with_batch(4), Mixed.mask_space.with_batch(4)
    outputs = Mixed.outputs


class Residual(nn.Cell):
    def __init__(self, space):
        super().__init__()
        self.first, self.second, self.norm = nn.Dense(space.shape[0], 40), nn.Dense(40, 40), nn.LayerNorm((40,))

    def construct(self, x):
        x = self.first(x)
        return x + self.second(ops.gelu(self.norm(x)))


CASES = {
    "keys": ({"type": "ppo", "hidden": [20], "memory": {"type": "lstm", "width": 8}}, Keys),
    "int8": ({"type": "sac", "hidden": [48, 150], "normalize_observations": True}, Mixed),
    "teams": ({"type": "mappo", "hidden": [16], "memory": 8, "teams": {"second": "random"}}, Teams),
    "mixed teams": ({"type": "mappo", "hidden": [16], "teams": {"second": "random"}}, MixedTeams),
    "int8 gru": ({"type": "ppo", "memory": 32}, Random),
    "mingru": ({"type": "dqn", "memory": "mingru", "dueling": True}, Keys),
    "rare types": ({"type": "ppo", "hidden": [8], "normalize_observations": True}, RareTypes),
    "own": ({"type": "td3", "network": Residual}, Random),
}


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        *(pytest.param(name, "h", marks=[slow] * (name not in ("keys", "int8"))) for name in CASES),
        *(pytest.param(name, other, marks=slow) for name in ("int8", "mixed teams", "rare types") for other in OTHERS),
    ],
)
def test_a_file_acts_as_its_agent(make_run, shrink, run_file, run_header, tmp_path, name, suffix):
    algorithm, task = CASES[name]
    run, own = make_run(algorithm, task), {"algorithm.network": Residual} if name == "own" else {}
    run = shrink(run, ["quantize"]) if "int8" in name else run
    path = msrl_compress.export(run, tmp_path / f"policy.{suffix}", own | {"env": task}, states=20).path

    agent, generator, space = msrl_core.load(run, own), np.random.default_rng(1), task.observation_space
    leaves = [np.stack([leaf.sample(generator) for _ in range(50)]) for leaf in space.leaf_spaces]
    given = {f"in.{name}": leaf for name, leaf in zip(getattr(task, "members", ["observation"]), leaves, strict=True)}
    if task.mask_space:
        *agents, choices = task.mask_space.shape
        given["in.mask"] = np.arange(choices) % 3 != generator.integers(3, size=(50, *agents, 1))
    if agent.memory_size:
        given["memory"] = generator.uniform(-1, 1, (50, agent.memory_size)).astype(np.float32)
    predicted = agent.predict(space.assemble(iter(leaves)), given.get("in.mask"), given.get("memory"))
    action, *memory = predicted if agent.memory_size else [predicted]
    parts = [part[:, [0, 2, 3]] if issubclass(task, Teams) else part for part in task.action_space.leaves(action)]
    wanted = {f"out.{name}": part for name, part in zip(getattr(task, "outputs", ["action"]), parts, strict=True)}
    wanted |= {"memory": memory[0]} if memory else {}
    assert all(len(np.unique(part)) > 1 for part in parts)
    if suffix == "h":
        if memory and algorithm["type"] != "dqn":  # of each agent's memory, the second half is its critic's
            memories = memory[0].reshape(50, *task.action_space.leaf_spaces[0].batch_shape, 2, -1)
            memories[..., 1, :] = 0
            if task is Teams:
                memories[:, 1] = 0  # a script plays this one
        runs = [run_header(given, wanted, *SANITIZED), run_header(given, wanted, "-O3", "-march=native", compiler=CPP)]
    else:
        runs = [(run_file(path, [*given.values()]), 0)]
    for results, status in runs:
        assert not np.any(status)
        for ours, theirs in zip(results, wanted.values(), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_allclose(ours, theirs, atol=2e-5 * max(1, np.abs(theirs).max()))
    if (name, suffix) == ("int8", "h"):  # about 10,000 weights
        assert int(re.search(r"([\d,]+)\s+bytes", path.read_text())[1].replace(",", "")) < 14_000


def test_the_command_writes_a_header_and_two_live_in_one_program(make_run, msrl, compile_c, tmp_path):
    run = make_run({"type": "pg", "hidden": [8]}, "CartPole-v1")
    status, out, _ = msrl("export run --format c --states 20")
    assert status == 0 and "policy.h" in out and "100.00% of actions" in out
    export_cell(nn.Dense(2, 1, "ones", "ones"), np.eye(2), tmp_path / "2 more.h")
    program = compile_c("""#include <stdio.h>
        #include "policy.h"
        #include "2 more.h"
        #include "policy.h"
        int main(void) {
            policy_2_more_input pair = {{2, 4}}; policy_2_more_output sum;
            policy_input in = {{1, 0, -1, 2}}; policy_output out;
            policy_2_more_run(&pair, &sum);
            policy_act(&in, &out);
            return !printf("%g %d", sum.output[0], (int)out.action);
        }\n""")
    assert program().decode() == f"7 {msrl_core.load(run).predict([1, 0, -1, 2])}"


def test_what_a_header_cannot_hold_or_be_checked_with_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"dense and recurrent networks, and has no Conv\. Try onnx"):
        export_cell(nn.Conv2d(1, 2, 3), np.ones((2, 1, 4, 4)), tmp_path / "a.h")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="Install gcc or clang"):
        export_cell(nn.Dense(2, 1), np.eye(2), tmp_path / "a.h")
    assert not list(tmp_path.iterdir())


class Everything(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([nn.Dense(6, 17), nn.BatchNorm1d(8), nn.LayerNorm((6,)), nn.PReLU(8), nn.ReLU()])
        self.table = nn.Embedding(6, 3)

    def construct(self, z):
        x, wide = z[:, 1], z.reshape(-1, 48) * 5
        i = x.argmax(1)
        return (
            *[layer(z) for layer in self.layers],
            *(self.table(i), ops.bmm(z, z.swapaxes(1, 2)), ops.L2Normalize(1)(x), ops.softmax(z, 1), wide.exp().log()),
            *(ops.log_softmax(wide), mint.nn.functional.gelu(x), ops.mish(wide), ops.elu(x), x.trunc(), x % 0.75),
            *((x > 0) & (x != 1), (x <= 0) | ops.logical_xor(x > 1, x > 2), (i - 3) // 2, wide.sigmoid(), x.long()),
            *(x.sin() + x.cos(), x.abs() ** 1.5, x.ceil() + x.round(), wide.abs().sqrt(), x.clamp(-1, 1), x.erf()),
            *(x[:, [2, 0, 1]], z[..., ::-2], z.tril(), z.tile((2, 1)), ops.pad(x, (1, 2), value=3.0)),
            *(ops.cat(ops.split(x, [1, 5], 1)[::-1], 1), ops.gather_elements(x, 1, i[:, None]), ops.one_hot(i, 6)),
            *(z.sum(1), z.mean((1, 2)), ops.amin(z, 2, True), z.prod(dim=1), x.argmin(1), i.astype(ms.float32)),
            ops.amax(wide, 1),
        )


def test_every_rule_gives_what_the_tape_does(tmp_path, monkeypatch, compile_c):
    used = set()

    class Noting(dict):
        def __getitem__(self, op):
            used.add(op)
            return super().__getitem__(op)

    monkeypatch.setattr(operators, "RULES", Noting(operators.RULES))
    result = export_cell(Everything(), np.random.default_rng(0).normal(size=(30, 8, 6)), tmp_path / "all.h")
    assert result.agreement == 1 and result.error < 1e-5
    assert used == operators.RULES.keys()
    source = '#include "all.h"\nvoid run(const all_input *in, all_output *out) { all_run(in, out); }\n'
    compile_c(source, "-c")
    compile_c(source, "-c", compiler=CPP)

import subprocess
from contextlib import closing

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from mindspore import nn

from msrl_compress import storage
from msrl_compress.methods import read_chain
from msrl_compress.policies import DistillationData
from msrl_compress.visits import random_states
from msrl_core import Run, load, state
from msrl_core.core import build_engine, build_networks
from msrl_core.discovery import installed_registry
from msrl_runs.config.layers import read_layers
from msrl_runs.config.run import RunConfig
from msrl_runs.directory import write_json
from msrl_runs.environments import open_environment
from msrl_state.session import PolicyState


@pytest.fixture
def make_run(tmp_path):
    """Write a run without training it. Its weights and normalisers are random, so that every part of it counts."""

    def make(algorithm, env, **more):
        registry, run = installed_registry(), Run(tmp_path / "run")
        config = RunConfig.resolve(read_layers({"algorithm": algorithm, "env": env, **more}), registry)
        with closing(open_environment(config.env, 0, 1)) as opened:
            spaces, env_config = opened.spaces, dict(opened.config)
        shared = {
            "spaces": spaces,
            "environment_config": env_config,
            "engine": build_engine("cpu", registry),
            "seed": 0,
        }
        section = config.algorithm.expand(spaces, config.env.number)["policy_and_network"]
        policy = PolicyState(section, env_config)
        policy.add(build_networks(section, shared, registry))
        weights, generator = state.save(policy.parts()), np.random.default_rng(0)
        for array in weights.values():
            if array.dtype == np.float32:
                array += generator.standard_normal(array.shape) * (array[0].size ** -0.5 if array.ndim > 1 else 0.1)
        run.directory.mkdir()
        recorded = {"spaces": spaces.to_json(), "env_config": env_config}
        write_json(run, "config.json", config.to_json() | {"recorded": recorded})
        run.checkpoints.write("step", 10, {"policy": weights}, None)
        return run

    return make


@pytest.fixture
def shrink(tmp_path):
    """Compress a run on random states, without the exports and the episodes that measure the result."""

    def apply(run, chain, overrides=()):
        student, teacher, small = load(run, overrides), load(run, overrides), Run(tmp_path / "small")
        data = DistillationData(student, teacher, seed=0)
        data.use(random_states(teacher, 500))
        for method in read_chain(chain):
            method.apply(data.networks)
        small.directory.mkdir()
        storage.save(student, run, 10, small)
        return small

    return apply


@pytest.fixture
def run_file():
    """Run an ONNX or MindIR file as its user would."""

    def run(path, arrays):
        if path.suffix == ".mindir":
            results = nn.GraphCell(ms.load(str(path)))(*map(ms.Tensor, arrays))
            return [result.asnumpy() for result in (results if isinstance(results, tuple) else [results])]
        session = onnxruntime.InferenceSession(path)
        return session.run(None, {end.name: array for end, array in zip(session.get_inputs(), arrays, strict=True)})

    return run


@pytest.fixture
def compile_c(tmp_path):
    """Compile a program with every warning an error, and no library but C's own. Return a function that runs it."""

    def build(source, *flags, compiler=("gcc", "-std=c99")):
        (tmp_path / "main.c").write_text(source)
        strict = "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"
        done = subprocess.run([*compiler, *strict, "main.c", *flags], cwd=tmp_path, capture_output=True, text=True)
        assert not done.returncode, done.stderr[:3000]
        return lambda given=b"": subprocess.check_output([tmp_path / "a.out"], input=given)

    return build


@pytest.fixture
def run_header(compile_c):
    """Call `policy_act` on each row. `given` and `like` map C expressions to arrays, and `status` is the result."""

    def run(given, like, *flags, **options):
        memory = "memory" in given
        reads = " && ".join(f"fread(&{name}, sizeof {name}, 1, stdin)" for name in given)
        source = f"""#include <stdio.h>
            #include "policy.h"
            int main(void) {{
                policy_input in; policy_output out; {"float memory[POLICY_MEMORY_SIZE];" * memory}
                while ({reads}) {{
                    int32_t status = policy_act(&in, &out {", memory" * memory});
                    {" ".join(f"fwrite(&{name}, sizeof {name}, 1, stdout);" for name in (*like, "status"))}
                }}
                return 0;
            }}\n"""
        rows = b"".join(part.tobytes() for row in zip(*given.values(), strict=True) for part in row)
        layout = [*((name, array.dtype, array.shape[1:]) for name, array in like.items()), ("status", np.int32)]
        results = np.frombuffer(compile_c(source, *flags, **options)(rows), layout)
        return [results[name] for name in like], results["status"]

    return run

from contextlib import closing

import numpy as np
import pytest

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

    def make(algorithm, env):
        registry, run = installed_registry(), Run(tmp_path / "run")
        config = RunConfig.resolve(read_layers({"algorithm": algorithm, "env": env, "steps": 10}), registry)
        with closing(open_environment(config.env, 0, 1)) as opened:
            spaces = opened.spaces
        shared = {"spaces": spaces, "environment_config": {}, "engine": build_engine("cpu", registry), "seed": 0}
        section = config.algorithm.expand(spaces, config.env.number)["policy_and_network"]
        policy = PolicyState(section, {})
        policy.add(build_networks(section, shared, registry))
        weights, generator = state.save(policy.parts()), np.random.default_rng(0)
        for array in weights.values():
            if array.dtype == np.float32:
                array += generator.standard_normal(array.shape) * (array[0].size ** -0.5 if array.ndim > 1 else 0.1)
        run.directory.mkdir()
        write_json(run, "config.json", config.to_json() | {"recorded": {"spaces": spaces.to_json(), "env_config": {}}})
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

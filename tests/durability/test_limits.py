import numpy as np
import psutil
import pytest

import msrl_core
from msrl_core import InputError
from msrl_core.environment import Space
from msrl_core.environment.build import build_environment
from msrl_core.system import memory
from msrl_core.testing.tasks import Match
from msrl_deploy_local import cgroups


class Wide(Match):
    observation_space = Space((1024, 1024), np.uint8, discrete=False)


class Greedy(Match):
    def __init__(self, params, env_id):
        super().__init__(params, env_id)
        self.world = np.ones(1 << 15)


@pytest.fixture(autouse=True)
def container(tmp_path, monkeypatch):
    (limit := tmp_path / "memory.max").write_text(f"{1 << 30}\n")
    (tmp_path / "cgroup").write_text("0::/\n")
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "cgroup")
    return limit


@pytest.mark.parametrize(
    ("changes", "what"),
    [
        ({"algorithm.buffer_size": 10**9}, "buffer of 1,000,000,000"),
        ({"algorithm.batch_size": 10**9}, "batches of 1,000,000,000"),
        ({"algorithm.hidden": [100_000, 100_000]}, "layer of 100,000 by 100,000"),
        ({"algorithm": "ppo", "algorithm.rollout": 10**9}, "buffer of"),
        ({"env": Wide, "env.number": 10**6}, "Stepping 1,000,000 copies"),
        ({"env": Greedy, "env.number": 10**6}, "Building 1,000,000 copies"),
    ],
)
def test_what_memory_cannot_hold_is_refused_with_its_size(tmp_path, changes, what):
    with pytest.raises(InputError, match=rf"{what}.* needs [\d,.]+ GiB, but this machine has 1.0 GiB"):
        msrl_core.train({"algorithm": "dqn", "env": "CartPole-v1", "preset": False}, changes, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_container_without_a_limit_has_the_machines_memory(container):
    container.write_text("max\n")
    memory.require_memory(1, "A byte", "")
    with pytest.raises(InputError, match=r"All needs 1,048,576\.0 GiB"):
        memory.require_memory(1 << 50, "All", "")


def test_copies_are_weighed_again_if_the_first_seem_to_weigh_nothing(tmp_path):
    class Late(Match):
        def __init__(self, params, env_id):
            super().__init__(params, env_id)
            self.world = np.ones(1 << 23) if 1000 <= env_id < 1002 else None

    with pytest.raises(InputError, match="Building 20,000 copies"):
        build_environment({"type": Late, "number": 20_000})


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "4096", "job/step/memory.max": "max", "job/cpu.max": "150000 100000"}),
        (
            "4:memory:/hidden\n2:cpu,cpuacct:/hidden",
            {
                "memory/memory.limit_in_bytes": "4096",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_the_limits_of_a_group_or_its_ancestors_hold_under_both_versions(tmp_path, membership, files):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroups.usable_cpus() == 1
    memory.require_memory(4096, "A page", "")
    with pytest.raises(InputError, match="Two pages"):
        memory.require_memory(8192, "Two pages", "")


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux enforces it.")
def test_what_ulimit_leaves_is_a_limit():
    this = psutil.Process()
    limits = this.rlimit(psutil.RLIMIT_AS)
    this.rlimit(psutil.RLIMIT_AS, (this.memory_info().vms + (1 << 29), limits[1]))
    try:
        with pytest.raises(InputError, match=r"`ulimit -v` leaves 0\.5 GiB"):
            memory.require_memory(3 << 28, "A buffer", "")
    finally:
        this.rlimit(psutil.RLIMIT_AS, limits)

import numpy as np
import pytest

import msrl_core
from msrl_algos_ac.impala.learner import v_trace
from msrl_algos_common.on_policy.rollout import generalized_advantages
from msrl_core.testing import AlgorithmSuite

STEPS, COPIES, GAMMA = 9, 4, 0.9


def rollout(seed):
    random = np.random.default_rng(seed)
    reward, value, final, now, then = random.normal(size=(5, STEPS, COPIES)).astype(np.float32)
    done = random.random((STEPS, COPIES)) < 0.3
    return reward, value, final, done, done & (random.random(done.shape) < 0.5), now, then


def estimate(function, fields, decay, *more):
    advantage, target = np.zeros((2, STEPS * COPIES), np.float32)
    cursor = np.array([0, STEPS * COPIES])
    function(advantage, target, *map(np.ravel, fields), cursor, COPIES, np.zeros(3), GAMMA, decay, *more)
    return advantage.reshape(STEPS, COPIES), target.reshape(STEPS, COPIES)


def by_the_paper(reward, value, final, done, terminated, rho, c, decay):
    """For one copy: v_s = V_s + the sum over t of gamma^(t - s) c_s ... c_(t - 1) rho_t delta_t."""
    last = [done[t] or t == STEPS - 1 for t in range(STEPS)]
    after = [0 if terminated[t] else final[t] if last[t] else value[t + 1] for t in range(STEPS)]
    v = value.astype(float)
    for s in range(STEPS):
        for t in range(s, last.index(True, s) + 1):
            v[s] += (GAMMA * decay) ** (t - s) * np.prod(c[s:t]) * rho[t] * (reward[t] + GAMMA * after[t] - value[t])
    ahead = [after[t] if last[t] else decay * v[t + 1] + (1 - decay) * value[t + 1] for t in range(STEPS)]
    return rho * (reward + GAMMA * np.array(ahead) - value), v


@pytest.mark.parametrize(("decay", "rho_clip", "trace_clip"), [(1.0, 1.0, 1.0), (0.8, 2.0, 0.7)])
@pytest.mark.parametrize("seed", range(5))
def test_v_trace_is_the_papers_sum_cut_at_terminations_and_time_limits(seed, decay, rho_clip, trace_clip):
    *fields, now, then = rollout(seed)
    assert (fields[3] > fields[4]).any()
    assert fields[4].any()
    mean, ratio = np.zeros(1), np.exp(now - then)
    got = estimate(v_trace, fields, decay, now.ravel(), then.ravel(), rho_clip, trace_clip, mean)
    columns = (each.T for each in (*fields, np.minimum(ratio, rho_clip), np.minimum(ratio, trace_clip)))
    wanted = [by_the_paper(*copy, decay) for copy in zip(*columns, strict=True)]
    np.testing.assert_allclose(got, np.transpose(wanted, (1, 2, 0)), atol=1e-5)
    assert mean.item() == pytest.approx(np.minimum(ratio, rho_clip).mean())


def test_on_policy_v_trace_is_gae():
    *fields, now, _ = rollout(0)
    got = estimate(v_trace, fields, 0.8, now.ravel(), now.ravel(), 1.0, 1.0, np.zeros(1))
    np.testing.assert_allclose(got, estimate(generalized_advantages, fields, 0.8), atol=1e-5)


@pytest.mark.parametrize("memory", [0, pytest.param(8, marks=pytest.mark.slow)])
def test_in_one_process_the_recorded_log_probabilities_are_the_learners(memory, tmp_path):
    algorithm = {"type": "impala", "hidden": [16], "memory": memory, "normalize_observations": False}
    config = {
        "algorithm": algorithm | {"learning_rate": 0.03},
        "env": "CartPole-v1",
        "steps": 1600,
        "eval": {"every": 0},
    }
    metrics = msrl_core.train(config, out=tmp_path / "run", progress=False).metrics
    assert metrics["mean_rho"][:, 1].min() == pytest.approx(1, abs=1e-4)
    assert metrics["policy_lag"][:, 1].max() == 0


@pytest.mark.slow
class TestIMPALA(AlgorithmSuite):
    config = {"algorithm": {"type": "impala", "hidden": [16], "learning_rate": {"start": 1e-2}, "rollout": 5}}
    config |= {"steps": 30_000}


@pytest.mark.slow
class TestContinuousIMPALA(TestIMPALA):
    continuous = True

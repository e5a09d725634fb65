"""What the policies collect. The workers' jobs run in this process, which is quick; test_cluster.py has Ray."""

import copy

import numpy as np
import pytest

import msrl_core
from msrl_algos_common.noise import Noise
from msrl_algos_common.replay import Replay
from msrl_core.core import Session
from msrl_core.discovery import installed_registry
from msrl_core.environment import Environment, Space, Step
from msrl_core.utils.callback import Callback
from msrl_deploy_ray.workers import LOST

LOCK_STEP, ASYNC, ENVS = (
    f"deploy.type={name}"
    for name in ("MultiActorSingleLearnerDP", "AsyncMultiActorSingleLearnerDP", "SingleActorLearnerMultiEnvDP")
)
PPO = {"type": "ppo", "rollout": 16, "batch_size": 32, "epochs": 2, "hidden": [16], "learning_rate": 1e-2}
DQN = {"type": "dqn", "learning_starts": 100, "hidden": [16], "train_every": 4, "buffer_size": 2000}
DQN |= {"normalize_rewards": False}  # so that a batch shows the environment's own


def config(algorithm, env, number, steps=640, **settings):
    env = {"type": env, "number": number, **settings}
    return {"algorithm": algorithm, "env": env, "steps": steps, "seed": 3, "preset": False, "eval": {"every": 0}}


class Counter(Environment):
    """Shows its copy and the time, and pays the action plus ten times the time. Odd copies end by truncation."""

    observation_space, action_space = Space(4, np.float32), Space((), np.int32, 0, 2)

    def __init__(self, params, env_id=0):
        self.copy = env_id

    def reset(self):
        self.time = 0
        return np.array([self.copy, 0, 0, 0], np.float32)

    def step(self, action):
        reward, self.time = action + 10 * self.time, self.time + 1
        done = self.time == 7 + self.copy
        state = np.array([self.copy, self.time, 0, 0], np.float32)
        return Step(state, reward, done, done and self.copy % 2 == 1, {"copy": self.copy})


class Keep(Callback):
    def end(self, params):
        self.msrl = params.trainer.msrl


@pytest.fixture(autouse=True)
def losses(monkeypatch):
    """Replace the crew. Worker 1 is lost at its nth call of a method, for each `(method, n)` added to the set."""
    losses, calls = set(), []

    class Here:
        def __init__(self, settings, jobs):
            self.factories, self.jobs = jobs, [job() for job in jobs]

        def ask(self, index, method, *arguments):
            calls.append((index, method))
            if index == 1 and (loss := (method, calls.count((1, method)))) in losses:
                losses.remove(loss)
                self.jobs[1] = self.factories[1]()
                return lambda: LOST
            answer = copy.deepcopy(getattr(self.jobs[index], method)(*arguments))
            return lambda: answer

        def answer(self, index, method, reference):
            return reference()

        def first_ready(self, references):
            return next(iter(references))

        def gather(self, method, references):
            return [reference() for reference in references]

        def call(self, method, *arguments):
            return [self.call_with_retry(index, method, *arguments) for index in range(len(self.jobs))]

        def call_with_retry(self, index, method, *arguments):
            return self.ask(index, method, *arguments)()

        def close(self):
            self.call("close")

    monkeypatch.setattr("msrl_deploy_ray.batch.WorkerGroup", Here)
    yield losses
    assert not losses


@pytest.mark.parametrize("kind", ["uniform", "gumbel", "gaussian", "ornstein-uhlenbeck"])
def test_a_share_of_noise_is_those_rows_of_the_whole(kind):
    whole, share = Noise(kind, (6, 3), 1), Noise(kind, (2, 3), 1)
    share.take_share(1, 3)
    for _ in range(3):
        whole.draw(), share.draw()
        np.testing.assert_array_equal(share.values, whole.values[1:3])


@pytest.mark.parametrize(
    ("deploy", "table"),
    [(LOCK_STEP, config(PPO, "CartPole-v1", 4)), (ENVS, config({"type": "q-learning"}, "gym:FrozenLake-v1", 4))],
)
def test_uneven_shares_learn_what_one_process_does(deploy, table, train, assert_same):
    assert_same(train("three", table, deploy, "deploy.worker_num=3"), train("one", table))


@pytest.mark.parametrize(
    "table",
    [
        config(
            PPO | {"normalize_observations": True, "normalize_rewards": True, "seed_group": 1},
            "gym:Pendulum-v1",
            4,
            832,
        ),
        pytest.param(
            config(PPO | {"type": "mappo", "memory": 8, "sequence": 8}, "smac-sim:3m", 4), marks=pytest.mark.slow
        ),
    ],
    ids=["normalised", "team with memory"],
)
def test_a_policys_real_numbers_agree_within_rounding(table, train, assert_same):
    assert_same(train("two", table, LOCK_STEP), train("one", table), within=1e-3)


@pytest.mark.parametrize("deploy", [LOCK_STEP, ENVS])
def test_a_run_that_stops_within_a_rollout_resumes_exactly(deploy, train, assert_same):
    table = config(PPO, "CartPole-v1", 4)
    del table["steps"]
    stopped = train("stopped", table, deploy, "episodes=9")  # the workers have gone further than the ninth
    resumed = msrl_core.resume(stopped, ["episodes=30"], progress=False)
    assert_same(resumed, train("whole", table, "episodes=30"))


def test_a_run_can_move_to_workers_and_between_them_but_not_back(train):
    run = train("run", config(PPO, "CartPole-v1", 4, 200))
    for steps, change in ((400, LOCK_STEP), (600, "deploy.worker_num=3"), (800, ENVS)):
        assert msrl_core.resume(run, [f"steps={steps}", change], progress=False).summary["steps"] == steps
    with pytest.raises(msrl_core.InputError, match="needs `deploy`"):
        msrl_core.resume(run, ["steps=1000", "deploy=null"], progress=False)


@pytest.mark.parametrize("lose", [False, True])
def test_asynchronous_actors_store_only_true_transitions_and_whole_episodes(lose, train, losses):
    losses.update([("play", 9)] * lose)
    table, keep = config(DQN | {"n_step": 3, "gamma": 0.5}, Counter, 2, 1000), Keep()
    run = train("run", table, ASYNC, "deploy.chunk=5", "log_info=[copy]", callbacks=[keep])
    episodes, (replay,) = run.episodes, keep.msrl.actors.experiences
    assert set(episodes["copy"]) == {0, 1, 2, 3}
    np.testing.assert_array_equal(episodes["length"], 7 + episodes["copy"])
    actions = episodes["return"] - 5 * episodes["length"] * (episodes["length"] - 1)
    assert np.all((actions >= 0) & (actions <= episodes["length"]))
    assert run.summary["updates"] == train("one", table).summary["updates"]
    for _ in range(30):
        replay.sample()
        (now,), choice, reward, discount, (then,), *_ = replay.batch
        np.testing.assert_array_equal(now[:, 0], then[:, 0])
        steps = then[:, 1] - now[:, 1]
        assert set(steps) <= {1, 2, 3}
        terminated = (then[:, 1] == 7 + then[:, 0]) & (then[:, 0] % 2 == 0)
        np.testing.assert_array_equal(discount, 0.5**steps * ~terminated)
        np.testing.assert_array_equal(reward[steps == 1], (choice[:, 0] + 10 * now[:, 1])[steps == 1])


def test_an_asynchronous_run_resumes_with_its_replay(train):
    run, keep = train("run", config(DQN, Counter, 2, 300), ASYNC), Keep()
    msrl_core.resume(run, {"steps": 500, "env.type": Counter}, callbacks=[keep], progress=False)
    assert keep.msrl.buffers.size() == 500


@pytest.mark.parametrize(
    ("deploy", "loss"),
    [(LOCK_STEP, ("play", 3)), (LOCK_STEP, ("save_state", 1)), (ENVS, ("step", 20)), (ENVS, ("save_state", 1))],
)
def test_a_loss_never_joins_two_episodes(deploy, loss, train, losses):
    class Saved(Counter):
        restorable = True

        def save_state(self):
            return {"time": np.array(self.time)}

    losses.add(loss)
    run = train("run", config(PPO, Saved, 4), deploy, "checkpoint.every=80", "log_info=[copy]")
    length, cut_short = run.episodes["length"], run.episodes["length"] != 7 + run.episodes["copy"]
    assert run.summary["steps"] == 640
    assert not cut_short.any()
    assert not np.any(length > 7 + run.episodes["copy"])
    assert 640 - 8 * 10 < length.sum() <= 640


def test_a_lost_step_is_not_stored_as_a_transition(train, losses):
    losses.add(("step", 20))
    keep = Keep()
    train("run", config(DQN, Counter, 4, 200), ENVS, callbacks=[keep])
    (replay,) = keep.msrl.actors.experiences
    for _ in range(100):
        replay.sample()
        (now,), choice, reward, _, (then,), *_ = replay.batch
        np.testing.assert_array_equal(then[:, 1], now[:, 1] + 1)
        np.testing.assert_array_equal(reward, choice[:, 0] + 10 * now[:, 1])


def test_a_table_goes_on_after_a_lost_step(train, losses):
    losses.add(("step", 20))
    assert train("run", config({"type": "sarsa"}, "gym:FrozenLake-v1", 4, 200), ENVS).summary["steps"] == 200


def test_a_session_takes_mindspore_rls_keys_and_an_experience_class():
    from msrl_deploy_ray import AsyncMultiActorSingleLearnerDP

    entry = installed_registry().find("algorithm", "dqn")
    sections = entry.load()(entry.load_config()(hidden=(16,), learning_starts=100)).expand(Counter({}).spaces, 2)
    sections["actor"]["params"]["experience"] = Replay
    deploy = {"distribution_policy": AsyncMultiActorSingleLearnerDP, "worker_num": 2, "auto_distribution": True}
    session = Session(
        sections | {"collect_environment": {"type": Counter, "number": 2}, "eval_environment": None}, deploy
    )
    session.run(steps=300)
    assert set(session.msrl.actors.experiences[0].slots.observation[0][:300, 0]) == {0, 1, 2, 3}


class Rollouts(Callback):
    """Keeps what each rollout held, which the learner has just used."""

    def begin(self, params):
        self.seen = []

    def iteration_end(self, params):
        (rollout,) = params.trainer.msrl.actors.experiences
        if not rollout.buffer.size():
            self.seen.append((rollout.policy_lag, copy.deepcopy(rollout.slots)))


@pytest.mark.parametrize("memory", [0, pytest.param(8, marks=pytest.mark.slow)])
def test_impala_gets_whole_rollouts_of_one_stale_actor_each_also_after_a_resume_and_a_loss(memory, train, losses):
    losses.add(("play", 9))
    table = config(
        {"type": "impala", "hidden": [16], "rollout": 5, "learning_rate": 0.05, "memory": memory}, Counter, 2
    )
    run, kept = train("run", table, ASYNC, "steps=34"), Rollouts()
    run = msrl_core.resume(run, {"steps": 300, "env.type": Counter}, callbacks=[kept], progress=False)
    assert [lag for lag, _ in kept.seen[:6]] == [0, 1, 1, 2, 2, 2]
    for _, slots in kept.seen[1:]:
        copies, time = slots.observation[0].reshape(5, 2, 4).T[:2]
        assert set(copies.flat) in ({0, 1}, {2, 3})
        np.testing.assert_array_equal(slots.done.reshape(5, 2).T, time == 6 + copies)
        if memory:
            np.testing.assert_array_equal(slots.memory.any(1), time.T.ravel() > 0)
    assert 0.5 < run.metrics["mean_rho"][:, 1].min() < 0.9999
    with pytest.raises(msrl_core.InputError, match=r"Set algorithm\.rollout"):
        train("other", table, ASYNC, "deploy.chunk=5")

"""Several learners. Here each is a thread, with real sockets; test_cluster.py has them on Ray."""

import socket
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from mindspore import ops

import msrl_core
from msrl_algos_dqn.learner import DQNLearner, QLoss
from msrl_core import InputError, TrainingError
from msrl_core.environment import Environment, Space, Step
from msrl_core.utils.callback import Callback
from msrl_deploy_ray.follower import Follower
from msrl_deploy_ray.mesh import Mesh
from msrl_deploy_ray.peers import Peer
from msrl_deploy_ray.workers import LOST

SEVERAL, slow = "deploy.type=MultiLearnerDP", pytest.mark.slow
PPO = {"type": "ppo", "rollout": 16, "batch_size": 32, "epochs": 2, "hidden": [16], "seed_group": 1}
REPLAY = {"learning_starts": 200, "hidden": [16], "train_every": 8, "batch_size": 32, "buffer_size": 2000}
DQN = {"type": "dqn", **REPLAY}


def config(algorithm, env="CartPole-v1", steps=640):
    env = {"type": env, "number": 4}
    return {"algorithm": algorithm, "env": env, "steps": steps, "seed": 3, "preset": False, "eval": {"every": 0}}


class Killed(BaseException):
    """Stands for the end of a worker's process."""


class Threads:
    """What `WorkerGroup` does, on a thread for each worker."""

    def __init__(self, settings, jobs, first, cpus):
        self.factories, self.setup, self.replaced = jobs, {}, 0
        self.jobs = {index: jobs[index]() for index in range(first, len(jobs))}
        self.pool = ThreadPoolExecutor(len(jobs), "follower")

    def ask(self, index, method, *arguments):
        if method == "iterate":
            return self.pool.submit(self.jobs[index].iterate)
        done = Future()  # this thread may hold MindSpore's lock
        done.set_result(getattr(self.jobs[index], method)(*arguments))
        return done

    def gather(self, method, futures):
        return [self.answer(index, future) for index, future in zip(list(self.jobs), futures, strict=True)]

    def answer(self, index, future):
        if not isinstance(future.exception(), Killed):
            return future.result()
        self.jobs[index].close()
        self.jobs[index], self.replaced = self.factories[index](), self.replaced + 1
        return LOST

    def call(self, method, *arguments):
        return [self.answer(index, self.ask(index, method, *arguments)) for index in list(self.jobs)]

    def any_failed(self, futures):
        return any(future.done() and future.exception() for future in futures)

    def close(self):
        self.pool.shutdown()
        for job in self.jobs.values():
            job.close()


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    monkeypatch.setattr("msrl_deploy_ray.leader.WorkerGroup", Threads)
    for module in ("leader", "follower"):
        monkeypatch.setattr(f"msrl_deploy_ray.{module}.node_address", lambda: "127.0.0.1")


@pytest.mark.parametrize(("count", "size"), [(2, 50_000), (4, 7), (3, 50_001)])
def test_every_learner_gets_the_same_sum_and_strangers_are_ignored(count, size):
    meshes = [Mesh(index, "127.0.0.1", bytes(32)) for index in range(count)]
    stranger = Mesh(1, "127.0.0.1", b"x" * 32)
    parts = np.random.default_rng(0).normal(size=(count, size)).astype(np.float32)
    wanted = parts.sum(0)
    for mesh in (stranger, *meshes):
        mesh.connect([each.address for each in meshes])
    stranger._send(0, b"part", parts[0])
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(Mesh.all_reduce, meshes, parts))
        gathered = list(pool.map(lambda mesh: mesh.all_gather(b"test", [mesh.index]), meshes))
    for mesh in (stranger, *meshes):
        mesh.close()
    np.testing.assert_allclose(parts[0], wanted, atol=1e-5)
    assert (parts == parts[0]).all()
    assert gathered == [[[index] for index in range(count)]] * count


class Costly(Environment):
    observation_space, action_space = Space(2, np.float32), Space((), np.int32, 0, 2)

    def __init__(self, params, env_id=0):
        self.copy = env_id

    def reset(self):
        self.time = 0
        return np.array([self.copy, 0], np.float32)

    def step(self, action):
        self.time += 1
        state = np.array([self.copy, self.time], np.float32)
        return Step(state, action * (1 + self.copy), self.time == 7 + self.copy, False, {"cost": action})


@pytest.mark.parametrize(
    ("table", "learners"),
    [
        pytest.param(
            config(PPO | {"max_grad_norm": 0.1, "target_kl": 1e-5, "normalize_advantages": True}), 2, id="ppo"
        ),
        pytest.param(config(DQN | {"prioritized": True}), 2, id="dqn"),
        pytest.param(config(PPO), 3, id="uneven", marks=slow),
        pytest.param(config(PPO), 1, id="alone", marks=slow),
        pytest.param(config(PPO | {"constraints": {"cost": 1}}, Costly, 2560), 2, id="limits", marks=slow),
        pytest.param(config({"type": "impala", "hidden": [16]}), 2, id="impala", marks=slow),
        pytest.param(config({"type": "sac", **REPLAY}, "Pendulum-v1", 832), 2, id="sac", marks=slow),
        pytest.param(config({"type": "qr-dqn", **REPLAY}), 2, id="qr-dqn", marks=slow),
        pytest.param(
            config({"type": "mappo", "rollout": 16, "batch_size": 32}, "smac-sim:3m"), 2, id="team", marks=slow
        ),
    ],
)
def test_several_learners_give_the_weights_of_one(table, learners, train, assert_same, caplog):
    several, one = train("several", table, SEVERAL, f"deploy.worker_num={learners}"), train("one", table)
    assert "cannot be split" not in caplog.text
    assert_same(several, one, within=2e-4)
    for name, column in one.metrics.items():
        if "second" not in name:
            np.testing.assert_allclose(several.metrics[name], column, 1e-2, 1e-3, err_msg=name)


class Centred(QLoss):
    def construct(self, observation, choice, reward, discount, *rest):
        q = self.model.online(self.model.prepare(observation))[:, 0]
        error = q - q.mean() - (discount - discount.mean())
        return ops.square(error).sum(), ops.abs(error), q.mean()


@slow
def test_a_loss_that_is_no_mean_over_rows_is_not_split(train, assert_same, caplog):
    table = config(DQN | {"loss": Centred, "optimizer": "sgd"})
    assert_same(train("two", table, SEVERAL), train("one", table), within=1e-4)
    assert "The batch of Centred cannot be split" in caplog.text


class Compare(Callback):
    """Checks after each iteration that every follower has the first learner's weights and statistics, to the bit."""

    checkpointed = False

    def iteration_end(self, params):
        own, peer = params.trainer.policy_state(), params.trainer.msrl.collect_environment.workers
        for follower in peer._workers.jobs.values() if not peer.cut_off else ():
            np.testing.assert_equal(follower._trainer.policy_state(), own)


@slow
def test_the_statistics_of_batch_normalisation_are_averaged(train):
    run = train("run", config({"type": "crossq", **REPLAY}, "Pendulum-v1"), SEVERAL, callbacks=[Compare()])
    assert run.summary["updates"] > 50


class Counting(DQNLearner):
    """A user's learner, with state that it does not name."""

    seen = 0

    def update(self):
        self.seen += 1
        if self.seen % 3:
            super().update()


class CountingDQN(msrl_core.discovery.installed_registry().find("algorithm", "dqn").load()):
    learner = Counting


class StopAt(Callback):
    """Stops training in the middle of an iteration, as a signal does."""

    checkpointed = False

    def begin(self, params):
        msrl = params.trainer.msrl
        learn = msrl.agent_learn
        msrl.agent_learn = lambda batch: (learn(batch), msrl.progress.updates == 10 and msrl.progress.stop())


@pytest.mark.parametrize(
    "algorithm",
    [pytest.param(PPO, marks=slow), DQN, pytest.param(DQN | {"type": CountingDQN}, marks=slow)],
    ids=["ppo", "dqn", "own"],
)
def test_a_stopped_run_resumes_exactly_and_with_another_number_of_learners(algorithm, train, assert_same):
    stopped = train("stopped", config(algorithm), SEVERAL, callbacks=[StopAt()])
    assert stopped.summary["steps"] < 300
    same = {"algorithm.type": algorithm["type"]}
    assert_same(msrl_core.resume(stopped, same, progress=False), train("whole", config(algorithm), SEVERAL))
    more = same | {"steps": 768, "deploy.worker_num": 4}
    further = msrl_core.resume(stopped, more, callbacks=[Compare()], progress=False)
    assert further.summary["steps"] == 768


@pytest.mark.parametrize(
    ("algorithm", "method"),
    [
        (DQN, "add_up"),
        *(pytest.param(*case, marks=slow) for case in ((PPO, "add_up"), (PPO, "exchange"), (DQN, "exchange"))),
    ],
)
def test_a_lost_learner_is_replaced_and_no_update_is_lost(algorithm, method, train, monkeypatch):
    calls, real = [], getattr(Peer, method)

    def dying(peer, *arguments):
        if peer.index == 1:
            calls.append(None)
            if len(calls) == 8:
                raise Killed
        return real(peer, *arguments)

    monkeypatch.setattr(Peer, method, dying)
    table = config(algorithm, Costly, 1280)
    run = train("run", table, SEVERAL, "deploy.worker_num=4", "log_info=[cost]", callbacks=[Compare()])
    assert len(calls) > 8
    assert run.summary["updates"] == (80 if algorithm is PPO else 136)
    assert set(run.episodes["length"]) == {7, 8, 9, 10}


def test_learners_that_cannot_reach_each_other_say_so(train, monkeypatch):
    listen = Follower.listen
    monkeypatch.setattr("msrl_deploy_ray.mesh._CONNECT_MILLISECONDS", 200)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(Follower, "listen", lambda self, secret: listen(self, secret) and address)
        with pytest.raises(TrainingError, match="cannot reach each other"):
            train("run", config(DQN, Costly), SEVERAL)


def test_an_environment_that_fails_on_a_follower_saves_and_stops(train, tmp_path):
    class Failing(Costly):
        def step(self, action):
            if self.copy == 3 and self.time == 5:
                raise TrainingError("It broke.")
            return super().step(action)

    with pytest.raises(TrainingError, match="It broke"):
        train("run", config(DQN, Failing), SEVERAL)
    assert msrl_core.Run(tmp_path / "run").summary["steps"] == 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("algorithm.memory=8", "Leave algorithm.memory out"),
        ("algorithm={type: q-learning}", "Use deploy.type=SingleActorLearnerMultiEnvDP"),
        ("deploy.worker_num=5", "Raise env.number"),
    ],
)
def test_what_cannot_be_shared_is_refused(change, message, train):
    with pytest.raises(InputError, match=message):
        train("run", config({"type": "ppo"}, "gym:FrozenLake-v1"), SEVERAL, change)

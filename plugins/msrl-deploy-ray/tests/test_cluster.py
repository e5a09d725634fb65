"""On a real Ray, which listens on loopback. The tests share its head node."""

import os
import signal
import sys
import threading
from contextlib import ExitStack

import attrs
import pytest
import ray

import msrl_core
from msrl_core import InputError, TrainingError
from msrl_core.deployment import resolve_deployment
from msrl_core.discovery import installed_plugins
from msrl_core.testing.tasks import Match
from msrl_core.utils.callback import Callback
from msrl_deploy_ray.cluster import joined
from msrl_deploy_ray.private import loopback_node, private_ray
from msrl_deploy_ray.workers import packed

TABULAR = {"algorithm": "q-learning", "steps": 400, "eval": {"every": 0}}


@pytest.fixture(scope="module")
def address():
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
    with private_ray(2, **quick_to_notice) as address, joined(address):
        yield address


@pytest.fixture
def on(address):
    return lambda name, workers: {"deploy": {"type": name, "worker_num": workers, "address": address}}


def test_lock_step_ppo_with_two_actors_gives_the_weights_of_one_process(on, train, assert_same):
    config = {"algorithm": "ppo", "env": "CartPole-v1", "steps": 4096, "seed": 1, "eval": {"every": 1000}}
    assert_same(train("two", config | on("MultiActorSingleLearnerDP", 2)), train("one", config))


@pytest.mark.slow
def test_asynchronous_dqn_solves_cartpole_though_a_node_is_killed(address, on, train, caplog):
    def machines():
        return [actor["Address"]["NodeID"] for actor in ray._private.state.actors(actor_state_name="ALIVE").values()]

    class Kill(Callback):
        def iteration_end(self, params):
            if params.total_steps > 2000 and not seen:
                seen.extend(machines())
                second.close()

    seen = []
    with ExitStack() as second:
        node = second.enter_context(loopback_node(1, gcs_address=address))
        config = {"algorithm": "dqn", "env": "CartPole-v1", "seed": 0} | on("AsyncMultiActorSingleLearnerDP", 2)
        run = train("run", config, callbacks=[Kill()])
    assert seen.count(node.node_id) == 1
    assert sorted(each["Alive"] for each in ray.nodes()) == [False, True]
    assert "was lost, and has been replaced" in caplog.text
    assert run.summary["steps"] == 100_000
    assert msrl_core.evaluate(run, episodes=100).mean_return >= 475


def test_a_worker_that_steps_lacks_mindspore_and_its_failure_is_reported_and_saved(on, train, tmp_path):
    class Failing(Match):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps > 50:
                raise RuntimeError(f"MindSpore: {'mindspore' in sys.modules}")
            return super().step(action)

    with pytest.raises(TrainingError, match=r"(?s)Worker 0 failed:.*in step.*RuntimeError: MindSpore: False"):
        train("run", TABULAR | {"env": Failing} | on("SingleActorLearnerMultiEnvDP", 1))
    assert msrl_core.Run(tmp_path / "run").summary["steps"] == 50


def test_a_hung_worker_stops_the_run_after_a_checkpoint(on, train, tmp_path):
    class Hanging(Match):
        steps = 0

        def step(self, action):
            self.steps += 1
            return threading.Event().wait() if self.steps > 50 else super().step(action)

    class Impatient(Callback):
        def iteration_end(self, params):  # only now, as starting may take longer
            workers = params.trainer.msrl.collect_environment.workers
            workers._settings = attrs.evolve(workers._settings, step_timeout=1)

    config = TABULAR | {"env": Hanging, "checkpoint": {"every": 20}} | on("SingleActorLearnerMultiEnvDP", 1)
    with pytest.raises(TrainingError, match=r"not answered for 1 s.* deploy.step_timeout"):
        train("run", config, callbacks=[Impatient()])
    assert msrl_core.Run(tmp_path / "run").summary["steps"] == 50


def test_an_environment_that_always_crashes_ends_the_run(on, train, monkeypatch):
    class Crashing(Match):
        def step(self, action):
            os._exit(1)

    monkeypatch.setattr("msrl_deploy_ray.workers.MOST_LOSSES", 2)
    with pytest.raises(TrainingError, match="Worker 0 was lost 2 times in a row"):
        train("run", TABULAR | {"env": Crashing} | on("SingleActorLearnerMultiEnvDP", 1))


def test_missing_and_different_plugins_are_named_before_training(on, train, monkeypatch, tmp_path):
    gym = next(plugin for plugin in installed_plugins() if plugin.package == "msrl-envs-gym")
    ours = [attrs.evolve(gym, version="9.9"), attrs.evolve(gym, package="msrl-mine", version="1.0")]
    monkeypatch.setattr("msrl_deploy_ray.workers.installed_plugins", lambda: ours)
    with pytest.raises(InputError, match=r"Worker 0, on .* has msrl-envs-gym \S+ instead of 9.9 and lacks msrl-mine"):
        train("run", TABULAR | {"env": Match} | on("SingleActorLearnerMultiEnvDP", 1))
    assert not (tmp_path / "run").exists()


def open_executor(**settings):
    return resolve_deployment({"type": "SingleActorLearnerMultiEnvDP", **settings}).executor()


def test_a_cluster_without_room_says_so(address):
    with (
        pytest.raises(TrainingError, match=r"started \d of 3 workers.* Lower deploy.worker_num"),
        open_executor(address=address, worker_num=3, timeout=0.1),
    ):
        pass


def test_an_executor_passes_on_results_and_errors_and_replaces_a_lost_worker(address):
    with open_executor(address=address, worker_num=1) as executor:
        first = executor.submit(os.getpid).result()
        with pytest.raises(ValueError, match="invalid literal"):
            executor.submit(int, "x").result()
        with pytest.raises(TrainingError, match="Worker 0 was lost"):
            executor.submit(os._exit, 1).result()
        assert executor.submit(os.getpid).result() not in (first, os.getpid())


@pytest.mark.slow
def test_learners_give_the_weights_of_one_and_outlive_a_kill_and_a_freeze(on, train, assert_same, caplog, tmp_path):
    class Signals(Callback):
        """Kills the second learner in one rollout's updates, and freezes its successor in a later one's."""

        checkpointed = False

        def begin(self, params):
            msrl, learn = params.trainer.msrl, params.trainer.msrl.agent_learn
            leader = msrl.collect_environment.workers

            def learn_and_signal(rollout):
                if msrl.progress.updates in (70, 200):
                    os.kill(self.pid, signal.SIGKILL if msrl.progress.updates == 70 else signal.SIGSTOP)
                    leader._timeout = 120 if msrl.progress.updates == 70 else 1
                learn(rollout)

            msrl.agent_learn, self.workers = learn_and_signal, leader._workers

        def iteration_begin(self, params):
            self.pid = self.workers.run(1, packed(os.getpid))

    config = {"algorithm": {"type": "ppo", "seed_group": 1}, "env": "CartPole-v1", "preset": False, "seed": 1}
    two = config | on("MultiLearnerDP", 2)
    assert_same(train("two", two, "steps=2048"), train("one", config, "steps=2048"), within=2e-4)
    with pytest.raises(TrainingError, match="has not answered"):
        train("run", two, "steps=20000", callbacks=[Signals()])
    assert "Worker 1 was lost, and has been replaced" in caplog.text
    run = msrl_core.Run(tmp_path / "run")
    assert (run.summary["steps"], run.summary["updates"]) == (7 * 1024, 7 * 32)

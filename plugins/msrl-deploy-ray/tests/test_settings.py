"""What is refused before any worker starts."""

import socket

import pytest

from msrl_core import InputError

LOCK_STEP, ASYNC = "deploy.type=MultiActorSingleLearnerDP", "deploy.type=AsyncMultiActorSingleLearnerDP"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["deploy.worker_num=2"], "deploy.type is missing. Choose from: .*MultiActorSingleLearnerDP"),
        (["deploy.type=MultiActorSingleLearner"], "no deployment named .*'MultiActorSingleLearnerDP"),
        ([LOCK_STEP, "deploy.worker_num=0"], "deploy.worker_num cannot be 0"),
        ([LOCK_STEP, "deploy.workers=2"], "worker_num"),
        ([LOCK_STEP, "deploy.address=auto"], "deploy.address is 'auto'. Give the host:port"),
        ([LOCK_STEP, "deploy.fragment_file=mine.py"], "fragments are not run"),
        ([LOCK_STEP, "env.number=2", "deploy.worker_num=3"], "Raise env.number"),
        ([LOCK_STEP, "env=gym:CartPole-v1", "env.number=2", "env.num_proc=2"], "Leave env.num_proc"),
        ([LOCK_STEP, "algorithm=dqn"], "Use deploy.type=AsyncMultiActorSingleLearnerDP"),
        ([LOCK_STEP, "algorithm=pg"], "Use deploy.type=SingleActorLearnerMultiEnvDP"),
        ([ASYNC], "use deploy.type=MultiActorSingleLearnerDP"),
    ],
)
def test_a_wrong_deployment_is_refused_with_its_fix(overrides, message, train, tmp_path, monkeypatch):
    monkeypatch.setattr("msrl_deploy_ray.batch.WorkerGroup", None)
    with pytest.raises(InputError, match=message):
        train("run", {"algorithm": "ppo", "env": "CartPole-v1"}, *overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
def test_an_unreachable_cluster_is_an_error(listening, train, tmp_path, monkeypatch):
    monkeypatch.setattr("msrl_deploy_ray.cluster._SECONDS_TO_ANSWER", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listening:
            reserved.listen()
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Cannot reach a Ray cluster at {address}"):
            train("run", {"algorithm": "ppo", "env": "CartPole-v1"}, LOCK_STEP, f"deploy.address={address}")
    assert not (tmp_path / "run").exists()

import pytest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "There is nothing to train"),
        ("train ppo", "names no env"),
        ("train ppi CartPole-v1", "no algorithm named 'ppi'. Did you mean 'ppo'?"),
        ("train CartPole-v1 ppo", "Choose from: a2c, ac,"),
        ("train ppo CartPol-v1", "'CartPole-v1'"),
        ("train ppo nowhere:Env", "No module named 'nowhere'"),
        ("train missing.toml", "Cannot read missing.toml"),
        ("train ppo CartPole-v1 steps 100", "key=value"),
        ("train ppo CartPole-v1 steps=5 steps=6", "steps is given twice"),
        ("train ppo CartPole-v1 steps=5 episodes=6", "one budget"),
        ("train ppo CartPole-v1 step=5", "no setting step. Did you mean 'steps'?"),
        ("train ppo CartPole-v1 gamma=0.9", "Did you mean 'algorithm.gamma'?"),
        ("train c51 CartPole-v1 algorithm.v_min=-10", "fits its support"),
        ("train pqn CartPole-v1 algorithm.buffer_size=10", "no setting algorithm.buffer_size in pqn, only in"),
        ("train ppo logs.csv", "ppo does not learn from data"),
        ("train ppo CartPole-v1 algorithm.gama=0.9", "no setting algorithm.gama. Did you mean 'gamma'?"),
        ("train ppo CartPole-v1 env.numbr=2", "Did you mean 'number'?"),
        ("train ppo CartPole-v1 steps=50k", "steps is '50k', but it must be a whole number"),
        ("train ppo CartPole-v1 steps=1.5", "must be a whole number"),
        ("train ppo CartPole-v1 steps=0", "steps cannot be 0. It must be at least 1"),
        ("train ppo CartPole-v1 algorithm.gamma=nan", "must be a number"),
        (
            "train ppo CartPole-v1 algorithm.gamma=1.5",
            "algorithm.gamma cannot be 1.5. It must be at least 0 and at most 1.",
        ),
        ("train ppo CartPole-v1 algorithm.hidden=64,64", "a list in brackets"),
        ("train ppo CartPole-v1 algorithm.hidden=[64,0]", "algorithm.hidden cannot be 0"),
        ("train ppo CartPole-v1 algorithm.learning_rate.end=-1", "cannot be -1"),
        ("train ppo CartPole-v1 algorithm.activation=rleu", "Did you mean 'relu'"),
        ("train ppo CartPole-v1 algorithm.normalize_rewards=no", "true or false"),
        ("train ppo CartPole-v1 algorithm.memory=8 algorithm.sequence=7", "must divide rollout"),
        ("train ppo CartPole-v1 algorithm.network=os:getcwd", "cannot be this network"),
        ("train ppo CartPole-v1 engine=gpu", "no engine named 'gpu'"),
        ("train dqn CartPole-v1 algorithm.buffer_size=1e13", "GiB"),
        ("train dqn Pendulum-v1", "need discrete actions"),
        ("train td3 CartPole-v1", "need continuous actions"),
        ("train sarsa CartPole-v1", "Use dqn or ppo"),
        ("train ac CartPole-v1 env.number=2", "Use env.number=1"),
        ("train --resume nowhere", "not a run"),
        ("eval nowhere", "not a run"),
        ("describe ppi", "Did you mean 'ppo'?"),
        ("list algos", "no kind 'algos'"),
    ],
)
def test_stops_before_training_with_one_message(msrl, tmp_path, line, message):
    status, out, err = msrl(line)
    errors = [line for line in err.splitlines() if not line.startswith("Compiling")]
    assert (status, out, len(errors)) == (2, "", 1)
    assert errors[0].startswith("error: ") and message in errors[0]
    assert not list(tmp_path.iterdir())


def test_an_existing_directory_is_never_overwritten(msrl, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    for out in ("out", "out/notes.txt", "out/notes.txt/inside"):
        status, _, err = msrl("train sarsa CliffWalking-v1 --out", out)
        assert status == 2 and "another --out" in err
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]

"""SB3's names in errors, and RL Zoo files."""

import json

import pytest

import msrl_core
from msrl_core import InputError
from msrl_core.cli import main
from msrl_core.discovery import installed_registry
from msrl_runs.config.run import RunConfig
from msrl_runs.config.settings import read_run

ZOO = """\
default:
  n_timesteps: 77
  policy: MlpPolicy

atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper:
        terminal_on_life_loss: False
  frame_stack: 4
  policy: CnnPolicy
  n_timesteps: 1000

Acrobot-v1: &shared
  policy: 'MlpPolicy'
  n_timesteps: !!float 3e2
  n_envs: 3
  n_steps: 50
  learning_rate: lin_2e-3
  normalize: "{'norm_reward': False}"
  policy_kwargs: "dict(net_arch=dict(pi=[8, 4], vf=[9]),
                       activation_fn=nn.LeakyReLU, ortho_init=False)"

CartPole-v1:
  <<: *shared
  clip_range: lin_0.3
  ent_coef: !!float 1e-2
  frame_stack: 2
  callback: some.Callback
"""


@pytest.fixture
def zoo(tmp_path):
    (path := tmp_path / "ppo.yml").write_text(ZOO)
    return path


def resolved(source, overrides=()):
    return RunConfig.resolve(read_run(source, overrides), installed_registry()).to_json()


def entry(tmp_path, algorithm, **keys):
    (path := tmp_path / f"{algorithm}.yml").write_text(json.dumps({"Pendulum-v1": {"n_timesteps": 100, **keys}}))
    return resolved(path)["algorithm"]


def holds(table, **expected):
    assert {key: table[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("algorithm", "key", "hint"),
    [
        ("ppo", "algorithm.n_steps", "use algorithm.rollout"),
        ("ppo", "n_steps", "use algorithm.rollout"),
        ("dqn", "algorithm.n_steps", r"use algorithm.n_step\b"),
        ("a2c", "algorithm.ent_coef", "use algorithm.entropy_weight"),
        ("sac", "ent_coef", "use algorithm.temperature"),
        ("dqn", "ent_coef", "this algorithm does not have"),
        ("crossq", "algorithm.batch_norm_momentum", "renorm_momentum, which is 1 minus it"),
        ("ppo", "algorithm.n_envs", "use env.number"),
        ("ppo", "env.n_envs", "use env.number"),
        ("ppo", "total_timesteps", "use steps"),
        ("ppo", "eval.n_eval_episodes", "use eval.episodes"),
        ("RecurrentPPO", "steps", "algorithm.memory=lstm"),
    ],
)
def test_a_name_of_sb3_gets_the_hint_for_this_algorithm(algorithm, key, hint):
    with pytest.raises(InputError, match=hint):
        resolved({"algorithm": algorithm, "env": "CartPole-v1", key: 4})


def test_an_entry_is_laid_over_the_defaults_of_sb3_and_what_is_left_out_is_named(zoo, caplog):
    config = resolved(zoo, ["env=CartPole-v1", "algorithm.gamma=0.9"])
    algorithm = config["algorithm"]
    holds(algorithm, type="ppo", rollout=50, entropy_weight=0.01, hidden=[8, 4], activation="leaky-relu", gamma=0.9)
    holds(algorithm, normalize_observations=True, normalize_rewards=False)
    holds(algorithm, batch_size=64, max_grad_norm=0.5, normalize_advantages=True, gae_lambda=0.95)
    assert (algorithm["learning_rate"], algorithm["clip"]["start"]) == ({"start": 2e-3, "end": 0, "fraction": 1}, 0.3)
    assert (config["steps"], config["env"]["number"], config["env"]["wrappers"][0]["stack_size"]) == (300, 3, 2)
    named = [line.strip().partition("=")[0] for line in caplog.messages[1:]]
    assert sorted(named) == ["callback", "policy_kwargs.ortho_init", "the critic's net_arch"]


def test_the_entry_is_chosen_as_the_zoo_does(zoo, caplog):
    assert resolved({"zoo": zoo, "env": "gym:acrobot-v1"})["steps"] == 300
    assert resolved({"zoo": zoo, "env": "CartPole-v0", "zoo_entry": "Acrobot-v1"})["steps"] == 300
    atari = resolved({"zoo": zoo, "env": "ALE/Pong-v5"})
    holds(atari["algorithm"], hidden=[], share_encoder=True, clip_rewards=True)
    holds(atari["env"], wrappers=[], episodic_life=False)
    assert "`default`" not in caplog.text
    assert resolved({"zoo": zoo, "env": "CartPole-v0"})["steps"] == 77
    assert "`default` is used. Did you mean 'CartPole-v1'" in caplog.text


def test_updates_keep_their_ratio_to_steps(tmp_path):
    holds(entry(tmp_path, "sac", n_envs=4, train_freq=8, gradient_steps=5), train_every=32, gradient_steps=5)
    holds(entry(tmp_path, "td3", n_envs=4, train_freq=[8, "step"], gradient_steps=-1), gradient_steps=32)


def test_exploration_is_that_of_sb3(tmp_path):
    holds(entry(tmp_path, "sac"), temperature=1, learn_temperature=True, normalize_rewards=False)
    holds(entry(tmp_path, "sac", ent_coef="auto_0.1"), temperature=0.1, learn_temperature=True)
    holds(entry(tmp_path, "sac", ent_coef=0.3), temperature=0.3, learn_temperature=False)
    holds(entry(tmp_path, "td3"), noise_scale=0)
    holds(entry(tmp_path, "ddpg", noise_type="normal", noise_std=0.4), noise="gaussian", noise_scale=0.4)
    epsilon = {"start": 1, "end": 0.2, "fraction": 0.1}
    holds(entry(tmp_path, "dqn", exploration_final_eps=0.2), epsilon=epsilon, double=False, target_every=10_000)


def test_qrdqn_has_the_defaults_of_sb3_contrib(tmp_path, caplog):
    adam = {"type": "adam", "eps": 0.01 / 32}
    holds(entry(tmp_path, "qrdqn"), type="qr-dqn", atoms=200, double=False, max_grad_norm=0, optimizer=adam)
    chosen = entry(tmp_path, "qrdqn", policy="CnnPolicy", policy_kwargs="dict(n_quantiles=7)", batch_size=10)
    holds(chosen, atoms=7, hidden=[], optimizer={"type": "adam", "eps": 0.001})
    named = resolved({"zoo": tmp_path / "qrdqn.yml", "algorithm": "qr-dqn"})
    assert named["algorithm"] == chosen and not caplog.text


def test_tqc_and_crossq_have_the_networks_of_sb3_contrib(tmp_path, caplog):
    holds(entry(tmp_path, "tqc"), critics=2, quantiles=25, dropped_quantiles=2, critic_hidden=None, temperature=1)
    chosen = entry(tmp_path, "tqc", top_quantiles_to_drop_per_net=5, policy_kwargs="dict(n_critics=1, n_quantiles=9)")
    holds(chosen, critics=1, quantiles=9, dropped_quantiles=5)
    adam = {"type": "adam", "beta1": 0.5}
    holds(entry(tmp_path, "crossq"), hidden=[256, 256], critic_hidden=[1024, 1024], policy_delay=3, optimizer=adam)
    holds(entry(tmp_path, "crossq", policy_kwargs="dict(net_arch=[64])"), hidden=[64], critic_hidden=None)
    apart = "dict(net_arch=dict(pi=[8], qf=[16]), renorm_warmup_steps=7)"
    holds(entry(tmp_path, "crossq", policy_kwargs=apart), hidden=[8], critic_hidden=[16], renorm_warm_up=7)
    assert not caplog.text


def test_gsde_keeps_the_deviation_and_the_period_of_sb3(tmp_path, caplog):
    holds(entry(tmp_path, "sac", use_sde=True, train_freq=16), sde=True, sde_every=16, log_std=-3, warm_up="random")
    holds(entry(tmp_path, "sac", use_sde=True, use_sde_at_warmup=True), warm_up="policy")
    holds(entry(tmp_path, "ppo", use_sde=True, n_steps=32), sde_every=32, log_std=0)
    chosen = entry(tmp_path, "a2c", use_sde=True, sde_sample_freq=4, policy_kwargs="dict(log_std_init=-2)")
    holds(chosen, sde_every=4, log_std=-2)
    assert not caplog.text


def test_her_becomes_hindsight_in_both_of_the_zoos_forms(tmp_path, caplog):
    arguments = "dict(n_sampled_goal=3, goal_selection_strategy='final')"
    new = entry(tmp_path, "sac", replay_buffer_class="HerReplayBuffer", replay_buffer_kwargs=arguments)
    old = entry(tmp_path, "her", model_class="sac", n_sampled_goal=3, goal_selection_strategy="final")
    holds(new["hindsight"], strategy="final", share=0.75)
    assert old == new and not caplog.text


def test_code_in_a_file_is_named_and_not_run(tmp_path, caplog):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    holds(entry(tmp_path, "ppo", policy_kwargs=f"dict(activation_fn={touch})"), activation="tanh")
    assert "policy_kwargs.activation_fn=open(" in caplog.text
    for keys in ({"policy_kwargs": touch}, {"normalize": touch}, {"env_kwargs": f"dict(g={touch})"}):
        with pytest.raises(InputError, match="In the RL Zoo file"):
            entry(tmp_path, "ppo", **keys)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("ppo.yml", [], "4 entries. Name the environment"),
        ("mine.yml", ["env=CartPole-v1"], "as in algorithm=ppo"),
        ("dqn.yml", ["env=CartPole-v1", "algorithm=ppo"], "entries are for dqn"),
    ],
)
def test_what_a_file_leaves_open_is_asked_for(zoo, name, overrides, message):
    with pytest.raises(InputError, match=message):
        resolved(zoo.rename(zoo.with_name(name)), overrides)


@pytest.mark.slow
def test_the_command_trains_an_entry_and_the_run_no_longer_needs_the_file(zoo, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(zoo), "Acrobot-v1", "eval.every=0", "--quiet", "--out", str(tmp_path / "run")])
    zoo.unlink()
    run = msrl_core.resume(tmp_path / "run", {"steps": 450}, progress=False)
    assert run.summary["updates"] == 3 * 24  # ten passes over 150 steps, in batches of 64

"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, path, summary in (
        ("pg", "on_policy.algorithms:PG", "REINFORCE, with an optional baseline and one update per episode."),
        ("ac", "on_policy.algorithms:AC", "Basic actor-critic, with one update per episode."),
        ("a2c", "on_policy.algorithms:A2C", "Advantage actor-critic on short rollouts."),
        ("impala", "impala.algorithm:IMPALA", "Actor-critic with V-trace, for asynchronous actors."),
        ("ppo", "on_policy.algorithms:PPO", "Proximal policy optimisation, for any action space. Try it first."),
        (
            "ippo",
            "on_policy.algorithms:IPPO",
            "Independent PPO for teams: each critic sees only its agent's observation.",
        ),
        ("mappo", "on_policy.algorithms:MAPPO", "Multi-agent PPO, with a critic that sees the global state."),
        ("ddpg", "off_policy.algorithms:DDPG", "Deep deterministic policy gradient, for continuous actions."),
        ("td3", "off_policy.algorithms:TD3", "DDPG with twin critics and delayed updates."),
        ("sac", "off_policy.algorithms:SAC", "Soft actor-critic: off-policy and sample-efficient."),
        ("tqc", "off_policy.algorithms:TQC", "Truncated quantile critics: SAC with distributional critics."),
        ("crossq", "off_policy.algorithms:CrossQ", "SAC with batch renormalisation in place of target networks."),
    ):
        registry.add("algorithm", name, f"msrl_algos_ac.{path}", summary=summary)

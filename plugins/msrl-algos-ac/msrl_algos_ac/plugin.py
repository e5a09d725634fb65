"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, path, summary in (
        ("pg", "on_policy.algorithms:PG", "REINFORCE, with an optional baseline: one update an episode."),
        ("ac", "on_policy.algorithms:AC", "Actor-critic: one update an episode."),
        ("a2c", "on_policy.algorithms:A2C", "Advantage actor-critic on short rollouts."),
        ("impala", "impala.algorithm:IMPALA", "Actor-critic with V-trace, for asynchronous actors."),
        ("ppo", "on_policy.algorithms:PPO", "Proximal policy optimisation: the first to try, for any actions."),
        ("ippo", "on_policy.algorithms:IPPO", "PPO for teams, each agent's critic seeing what it sees."),
        ("mappo", "on_policy.algorithms:MAPPO", "PPO for teams, with a critic that sees the global state."),
        ("ddpg", "off_policy.algorithms:DDPG", "Deep deterministic policy gradient, for continuous actions."),
        ("td3", "off_policy.algorithms:TD3", "DDPG with twin critics and delayed updates."),
        ("sac", "off_policy.algorithms:SAC", "Soft actor-critic, for continuous actions from few steps."),
        ("tqc", "off_policy.algorithms:TQC", "SAC whose critics learn quantiles of the return, and drop the highest."),
        ("crossq", "off_policy.algorithms:CrossQ", "SAC with batch renormalisation in place of target networks."),
    ):
        registry.add("algorithm", name, f"msrl_algos_ac.{path}", summary=summary)

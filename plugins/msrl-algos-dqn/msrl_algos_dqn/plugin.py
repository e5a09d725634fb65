"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("algorithm", "dqn", "algorithm:DQN", "Deep Q-learning, for discrete actions."),
        ("algorithm", "c51", "algorithm:C51", "DQN with a categorical distribution of returns."),
        ("algorithm", "qr-dqn", "algorithm:QRDQN", "DQN with quantiles of returns."),
        ("algorithm", "pqn", "pqn.algorithm:PQN", "Q-learning in many copies, without replay, for discrete actions."),
        ("network", "minatar-cnn", "pqn.network:MinAtarCNN", "One normalised convolution, for small pictures."),
    ):
        registry.add(kind, name, f"msrl_algos_dqn.{path}", summary=summary)

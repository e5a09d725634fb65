"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("algorithm", "dqn", "algorithm:DQN", "Deep Q-learning, for discrete actions."),
        ("algorithm", "c51", "algorithm:C51", "Distributional DQN, with a categorical distribution."),
        ("algorithm", "qr-dqn", "algorithm:QRDQN", "Distributional DQN, with quantile regression."),
        ("algorithm", "pqn", "pqn.algorithm:PQN", "Parallel Q-learning without a replay buffer, for discrete actions."),
        (
            "network",
            "minatar-cnn",
            "pqn.network:MinAtarCNN",
            "One convolution with layer normalisation, for small images.",
        ),
    ):
        registry.add(kind, name, f"msrl_algos_dqn.{path}", summary=summary)

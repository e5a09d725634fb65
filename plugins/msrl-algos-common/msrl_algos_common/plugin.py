"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("actor", "policy", "actor:PolicyActor", "Chooses a Model's actions in parallel environments."),
        ("trainer", "replay", "replay_trainer:ReplayTrainer", "The off-policy loop: acts, and learns from replay."),
        (
            "trainer",
            "rollout",
            "on_policy.trainer:RolloutTrainer",
            "The on-policy loop: collects a rollout, then learns.",
        ),
        ("optimizer", "adam", "optimizers:Adam", "Adam. Takes beta1, beta2, eps and weight_decay."),
        ("optimizer", "adamw", "optimizers:AdamW", "Adam with decoupled weight decay."),
        (
            "optimizer",
            "rmsprop",
            "optimizers:RMSProp",
            "RMSProp. Takes decay, momentum, eps, centered and weight_decay.",
        ),
        ("optimizer", "sgd", "optimizers:SGD", "SGD. Takes momentum, nesterov and weight_decay."),
        ("optimizer", "muon", "optimizers:Muon", "Muon: orthogonalised momentum, for large batches."),
        ("memory", "lstm", "memory.cells:LSTM", "An LSTM layer."),
        ("memory", "mingru", "memory.cells:MinGRU", "minGRU: a cheaper GRU without recurrent weights."),
    ):
        registry.add(kind, name, f"msrl_algos_common.{path}", summary=summary)
    registry.add("memory", "gru", "mindspore.nn:GRUCell", summary="A GRU layer.")

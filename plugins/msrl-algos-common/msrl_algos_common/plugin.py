"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for kind, name, path, summary in (
        ("actor", "policy", "actor:PolicyActor", "Acts for a Model in a batch of copies."),
        ("trainer", "replay", "off_policy:ReplayTrainer", "Learns from replay as it acts."),
        ("trainer", "rollout", "on_policy.trainers:RolloutTrainer", "Fills a rollout, then learns from it."),
        ("optimizer", "adam", "optimizers:Adam", "Adam: beta1, beta2, eps, weight_decay."),
        ("optimizer", "adamw", "optimizers:AdamW", "Adam with decoupled weight decay."),
        ("optimizer", "rmsprop", "optimizers:RMSProp", "RMSProp: decay, momentum, eps, centered, weight_decay."),
        ("optimizer", "sgd", "optimizers:SGD", "Gradient descent: momentum, nesterov, weight_decay."),
        ("optimizer", "muon", "optimizers:Muon", "Orthogonalised momentum, for large batches."),
        ("memory", "lstm", "memory.cells:LSTM", "A long short-term memory."),
        ("memory", "mingru", "memory.cells:MinGRU", "A GRU without recurrent weights."),
    ):
        registry.add(kind, name, f"msrl_algos_common.{path}", summary=summary)
    registry.add("memory", "gru", "mindspore.nn:GRUCell", summary="A gated recurrent unit.")

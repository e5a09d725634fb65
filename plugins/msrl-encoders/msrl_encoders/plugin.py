"""Registers the package with msrl."""

from msrl_core import Registry, hookimpl


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, path, summary in (
        ("residual-mlp", "residual:ResidualMLP", "Residual blocks with layer normalisation, as in SimBa."),
        ("impala-cnn", "pictures:ImpalaCNN", "The residual convolutional network of IMPALA."),
        ("grid-cnn", "pictures:GridCNN", "A small convolutional network without strides, for grids."),
        ("entity-attention", "entities:EntityAttention", "Self-attention over a set of entities."),
    ):
        registry.add("network", name, f"msrl_encoders.{path}", summary=summary)

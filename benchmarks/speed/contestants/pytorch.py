"""What the peers on PyTorch share."""

# mypy: disable-error-code="import-not-found"

from typing import Any


def set_up(threads: int | None) -> None:
    """Set the thread count, and switch off the checks of distributions' arguments."""
    import torch

    torch.set_num_threads(threads)
    torch.distributions.Distribution.set_default_validate_args(False)


def activation(settings: dict[str, Any]) -> Any:
    """Return the class of the workload's activation."""
    from torch import nn

    return {"tanh": nn.Tanh, "relu": nn.ReLU}[settings["activation"]]

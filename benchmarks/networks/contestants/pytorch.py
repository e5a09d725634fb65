"""The networks in PyTorch, run as Stable-Baselines3 runs them: eagerly, with the default Adam and threads."""

# mypy: disable-error-code="import-not-found"

from typing import Any

import torch
from torch import nn

from benchmarks.networks import cases
from benchmarks.networks.cases import ACTIONS, EMBEDDING, MEMORY, WIDTH
from benchmarks.networks.contestants.protocol import Calls, serve


class _Residual(nn.Sequential):
    def forward(self, x: Any) -> Any:
        return x + super().forward(x)


class _Lstm(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(shape[1], MEMORY, batch_first=True), nn.Linear(MEMORY, ACTIONS)

    def forward(self, x: Any) -> Any:
        return self.head(self.lstm(x)[0][:, -1])


class _Transformer(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.embedding, self.positions = nn.Linear(shape[1], EMBEDDING), nn.Parameter(torch.zeros(shape[0], EMBEDDING))
        layer = nn.TransformerEncoderLayer(EMBEDDING, cases.HEADS, cases.EXPANSION * EMBEDDING, 0.0, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, cases.LAYERS), nn.Linear(EMBEDDING, ACTIONS)

    def forward(self, x: Any) -> Any:
        return self.head(self.encoder(self.embedding(x) + self.positions).mean(1))


def _perceptron(shape: tuple[int, ...], after: Any) -> nn.Module:
    hidden = [layer for size in (shape[0], WIDTH) for layer in (nn.Linear(size, WIDTH), *after())]
    return nn.Sequential(*hidden, nn.Linear(WIDTH, ACTIONS))


def _residual(shape: tuple[int, ...]) -> nn.Module:
    blocks = [
        _Residual(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        for _ in range(cases.BLOCKS)
    ]
    return nn.Sequential(nn.Linear(shape[0], WIDTH), *blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, ACTIONS))


def _impala(shape: tuple[int, ...]) -> nn.Module:
    layers = []
    for before, after in zip((shape[0], *cases.CHANNELS), cases.CHANNELS, strict=False):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(3, 2, 1)]
        for _ in range(2):
            first, second = (nn.Conv2d(after, after, 3, padding=1) for _ in range(2))
            layers.append(_Residual(nn.ReLU(), first, nn.ReLU(), second))
    features = cases.CHANNELS[-1] * shape[1] * shape[2] // 4 ** len(cases.CHANNELS)
    return nn.Sequential(
        *layers, nn.ReLU(), nn.Flatten(), nn.Linear(features, WIDTH), nn.ReLU(), nn.Linear(WIDTH, ACTIONS)
    )


_NETWORKS = {
    "batch-norm": lambda shape: _perceptron(shape, lambda: (nn.BatchNorm1d(WIDTH), nn.ReLU())),
    "dropout": lambda shape: _perceptron(shape, lambda: (nn.ReLU(), nn.Dropout(cases.DROPOUT))),
    "residual": _residual,
    "impala": _impala,
    "lstm": _Lstm,
    "transformer": _Transformer,
}


def build(name: str, x: Any, y: Any) -> Calls:
    """Make a network and its optimiser."""
    torch.manual_seed(0)
    model, (inputs, targets) = _NETWORKS[name](x.shape[1:]), map(torch.as_tensor, (x, y))
    optimizer = torch.optim.Adam(model.parameters(), cases.RATE)

    def update() -> float:
        if not model.training:
            model.train()
        loss = nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    def act() -> Any:
        if model.training:
            model.eval()
        with torch.no_grad():
            return model(torch.as_tensor(x[:1])).argmax(1).numpy()

    matrices = (weight for path, weight in model.named_parameters() if "positions" not in path)
    return Calls(update, act, sum(weight.numel() for weight in matrices if weight.ndim > 1))


if __name__ == "__main__":
    serve(build)

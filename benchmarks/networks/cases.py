"""The sizes of the six networks, and the arithmetic that each needs."""

from typing import NamedTuple

ACTIONS, RATE, DROPOUT = 6, 3e-4, 0.1
WIDTH, BLOCKS = 256, 2  # of the perceptrons
CHANNELS = (16, 32, 32)  # of the IMPALA network
MEMORY = 128  # of the LSTM
EMBEDDING, HEADS, EXPANSION, LAYERS = 64, 4, 4, 2  # of the transformer


class Case(NamedTuple):
    """One network.

    Attributes:
        shape: Of one observation.
        batch: The observations in an update.
        first: The multiplications, for one observation, in the layer that reads it. It passes no gradient back.
        rest: Those in all other products and convolutions.
    """

    shape: tuple[int, ...]
    batch: int
    first: int
    rest: int

    def operations(self, task: str) -> int:
        """Return the additions and multiplications in the products of an `update`, or of one `act`."""
        return 2 * (self.first + self.rest if task == "act" else self.batch * (2 * self.first + 3 * self.rest))


def _perceptron(square_layers: int, features: int = 17) -> Case:
    return Case((features,), 256, features * WIDTH, square_layers * WIDTH**2 + WIDTH * ACTIONS)


def _impala(side: int = 64, colours: int = 3) -> Case:
    products, size = [], side
    for before, after in zip((colours, *CHANNELS), CHANNELS, strict=False):
        products += [size**2 * 9 * before * after, 4 * (size // 2) ** 2 * 9 * after**2]
        size //= 2
    return Case((colours, side, side), 32, products[0], sum(products[1:]) + (size**2 * CHANNELS[-1] + ACTIONS) * WIDTH)


def _lstm(steps: int = 16, features: int = 17) -> Case:
    """The first hidden state is zero, and needs no product."""
    return Case((steps, features), 64, steps * features * 4 * MEMORY, (steps - 1) * 4 * MEMORY**2 + MEMORY * ACTIONS)


def _transformer(tokens: int = 16, features: int = 17) -> Case:
    layer = tokens * ((4 + 2 * EXPANSION) * EMBEDDING**2 + 2 * tokens * EMBEDDING)
    return Case((tokens, features), 64, tokens * features * EMBEDDING, LAYERS * layer + EMBEDDING * ACTIONS)


CASES = {
    "batch-norm": _perceptron(1),
    "dropout": _perceptron(1),
    "residual": _perceptron(2 * BLOCKS),
    "impala": _impala(),
    "lstm": _lstm(),
    "transformer": _transformer(),
}

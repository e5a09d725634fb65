"""Attention over a set of entities."""

from mindspore import Tensor, nn, ops

from msrl_algos_common.encoders import Encoder
from msrl_algos_common.layers import Layers
from msrl_core import InputError
from msrl_core.arrays import Shape
from msrl_encoders.residual import feedforward_block
from msrl_encoders.sizes import check_sizes

_ABSENT = -1e9  # a score that softmax turns into 0


class EntityAttention(Encoder):
    """Self-attention among the rows of each table, then their mean and maximum. Their order makes no difference."""

    tables = "sets"

    def __init__(
        self, shapes: tuple[Shape, ...], layers: Layers, width: int = 32, heads: int = 2, blocks: int = 1
    ) -> None:
        check_sizes(width=width, heads=heads, blocks=blocks)
        if width % heads:
            raise InputError(f"The network's width is {width}, but must be a multiple of its {heads} heads.")
        if not any(len(shape) == 2 for shape in shapes):
            raise InputError(
                "entity-attention needs a Box of shape (entities, features), and the observation has none. "
                "Give each entity a row, and fill unused rows with zeros."
            )
        super().__init__(
            shapes, layers, entities=lambda shape: (_Set(shape[1], width, heads, blocks, layers), 2 * width)
        )


class _Set(nn.Cell):
    def __init__(self, features: int, width: int, heads: int, blocks: int, layers: Layers) -> None:
        super().__init__()
        self.embed = layers.activated(features, width)
        self.attention = nn.CellList([_SelfAttention(width, heads, layers) for _ in range(blocks)])
        self.feedforward = nn.CellList([feedforward_block(width, 2, layers) for _ in range(blocks)])
        self.norm = layers.norm(width)

    def construct(self, entities: Tensor) -> Tensor:
        rows, count, features = entities.shape
        present, x = entities[:, :, -1:], self.embed(entities.reshape(-1, features))
        for i in range(len(self.attention)):
            x = self.feedforward[i](x + self.attention[i](x, (_ABSENT * (1 - present)).reshape(rows, 1, 1, count)))
        x = self.norm(x).reshape(rows, count, -1)
        mean = (x * present).sum(1) / ops.clamp(present.sum(1), min=1.0)
        return ops.concat((mean, (ops.relu(x) * present).max(axis=1)), 1)


class _SelfAttention(nn.Cell):
    def __init__(self, width: int, heads: int, layers: Layers) -> None:
        super().__init__()
        self.norm, self.heads, self.scale = layers.norm(width), heads, (width // heads) ** -0.5
        self.query, self.key, self.value, self.out = (layers.dense(width, width, 1.0) for _ in range(4))

    def construct(self, x: Tensor, bias: Tensor) -> Tensor:
        """`x` is `[B * entities, width]`, and `bias` `[B, 1, 1, entities]` is added to the scores."""
        normal, shape = self.norm(x), (bias.shape[0], bias.shape[3], self.heads, -1)
        query = ops.transpose(self.query(normal).reshape(shape), (0, 2, 1, 3))
        key = ops.transpose(self.key(normal).reshape(shape), (0, 2, 3, 1))
        value = ops.transpose(self.value(normal).reshape(shape), (0, 2, 1, 3))
        mixed = ops.matmul(ops.softmax(ops.matmul(query, key) * self.scale + bias), value)
        return self.out(ops.transpose(mixed, (0, 2, 1, 3)).reshape(x.shape))

"""Each rule of the ONNX exporter, against the tape: `export_cell` refuses a file whose outputs differ."""

import mindspore as ms
import numpy as np
from mindspore import mint, nn, ops

from msrl_compress import export_cell
from msrl_compress.formats.onnx import translation
from msrl_compress.formats.onnx.operators import RULES


class Everything(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm, self.cell = nn.LSTM(6, 3, batch_first=True, bidirectional=True), nn.GRUCell(6, 6)
        self.dense, self.linear = nn.Dense(6, 2), mint.nn.Linear(6, 2)
        self.pictures = nn.CellList(
            [
                *(nn.Conv2d(4, 6, 2, 2, group=2, has_bias=True), nn.Conv2dTranspose(4, 2, 3, 2, "pad", 1, 1)),
                *(nn.MaxPool2d(3, 2, "same"), nn.MaxPool2d(3, 2, "pad", 1), nn.AvgPool2d(3, 2, "same")),
                *(nn.AvgPool2d(3, 2, "pad", 1), nn.AdaptiveAvgPool2d((2, 4)), nn.AdaptiveMaxPool2d((2, 4))),
                *(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm((6,)), nn.PReLU(4), nn.Flatten()),
                *(nn.Upsample(size=(8, 9)), nn.ZeroPad2d((1, 0, 0, 2))),
            ]
        )

    def construct(self, image):
        z = image[:, 0]
        x = z[:, 1]
        i = x.argmax(1)
        return (
            *[layer(image) for layer in self.pictures],
            *(self.lstm(z)[0], self.cell(x, x), self.dense(x), self.linear(z), ops.bmm(z, z.swapaxes(1, 2))),
            *(ops.max_pool2d(image, 2), mint.nn.functional.glu(x), ops.L2Normalize(1)(x), ops.softmax(z, 1)),
            *(ops.log_softmax(x), ops.gelu(x), ops.mish(x), ops.hardswish(x), ops.elu(x), x.trunc(), x % 0.75),
            *((x > 0) & (x != 1), ops.where(x < 0, x > -1, x > 1), ops.zeros_like(x), (i - 3) // 2, x.tanh()),
            *(x[:, [2, 0]], z[..., None, ::-2], z[:, -1, 1:-1], ops.flip(z, (1,)), z.tril(), z.triu(1), z.tile((2, 1))),
            *(ops.stack(ops.unstack(z, 1)[:2], -1), ops.cat(ops.split(x, [1, 5], 1)[::-1], 1), ops.split(x, 2, 1)[1]),
            *(mint.transpose(z, 1, 2), mint.narrow(z, 2, 1, 2), ops.slice(x, (0, 1), (-1, 2)), z + ops.eye(5, 6)),
            *(x[:, None].broadcast_to(z.shape), ops.gather_elements(x, 1, i[:, None]), ops.one_hot(i, 6)),
            *(ops.gather(x, ms.Tensor([5, 0]), 1), ops.ReverseSequence(1, 0)(x, i + 1), ops.cumsum(x, 1)),
            *(x.cumsum(dim=1), *ops.sort(z, 1), *ops.topk(x, 2), z.sum(1), z.mean((1, 2)), ops.std(x, 1)),
            *(ops.amax(z, 1), ops.amin(z, 2, True), z.prod(dim=1), (x > 1).any(1), x.argmin(1)),
            *(i.astype(ms.float32), z.chunk(2, dim=1)[1], ops.tensor_scatter_update(x.T, ms.Tensor([[2]]), x.T[:1]).T),
            *(*ops.max(x, 1), *ops.min(x, 1), *mint.max(z, 1), *mint.min(z, 2)),
        )


def test_every_rule_gives_what_the_tape_does_for_any_batch(tmp_path, monkeypatch):
    used = set()

    class Noting(dict):
        def __getitem__(self, op):
            used.add(rule := super().__getitem__(op))
            return rule

    monkeypatch.setattr(translation, "RULES", Noting(RULES))
    images = np.random.default_rng(0).normal(size=(7, 4, 5, 6))
    result = export_cell(Everything(), images, tmp_path / "all.onnx")
    assert result.agreement == 1 and result.error < 1e-5
    assert not [op for op, rule in RULES.items() if rule not in used]

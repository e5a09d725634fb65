"""Train a LeNet on scikit-learn's 8 by 8 digits, and compress it in each way.

    python examples/lenet.py [--steps 1000] [--only quantize]

It needs msrl-compress and scikit-learn. Sizes are those of ONNX files, and accuracy is on held-out digits.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops
from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from sklearn.model_selection import train_test_split  # type: ignore[import-untyped]

from msrl_compress import distill, export_cell, factorize, prune, quantize, share
from msrl_core.arrays import Array
from msrl_core.engine import seed_weights
from msrl_engine_cpu.engine import CpuEngine


class LeNet(nn.Cell):
    """LeNet-5 for such small images, with strides in place of pooling, so that it trains on the `cpu` engine."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 3, stride=2, has_bias=True)
        self.conv2 = nn.Conv2d(6, 16, 3, stride=2, has_bias=True)
        self.flatten = nn.Flatten()
        self.fc1, self.fc2, self.fc3 = nn.Dense(16 * 2 * 2, 120), nn.Dense(120, 84), nn.Dense(84, 10)

    def construct(self, x: Tensor) -> Tensor:
        x = ops.relu(self.conv2(ops.relu(self.conv1(x))))
        x = ops.relu(self.fc1(self.flatten(x)))
        return self.fc3(ops.relu(self.fc2(x)))


def train(images: Array, labels: Array, steps: int) -> LeNet:
    seed_weights(0)
    network, generator = LeNet(), np.random.default_rng(0)
    loss = nn.WithLossCell(network, nn.CrossEntropyLoss())
    step = CpuEngine().compile(nn.TrainOneStepCell(loss, nn.Adam(network.trainable_params(), 3e-3)))
    for _ in range(steps):
        rows = generator.integers(len(images), size=64)
        step(images[rows], labels[rows])
    return network


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Compress a LeNet in each way.")
    parser.add_argument("--steps", type=int, default=1000, help="updates, for training and for each fine-tuning")
    parser.add_argument("--only", default="", metavar="WORD", help="only the methods whose row holds this word")
    options = parser.parse_args(arguments)

    digits = load_digits()
    pixels, classes = (digits.images[:, None] / 16).astype(np.float32), digits.target.astype(np.int32)
    images, test_images, labels, test_labels = train_test_split(pixels, classes, random_state=0)
    original = train(images, labels, options.steps)

    tuning: dict[str, Any] = {"scores": True, "steps": options.steps}
    methods: dict[str, Callable[[], nn.Cell]] = {
        "prune 80% of weights": lambda: prune(original, images, amount=0.8, **tuning),
        "prune half the units": lambda: prune(original, images, by="units", amount=0.5, **tuning),
        "factorize to rank 12": lambda: factorize(original, images, rank=12, **tuning),
        "quantize": lambda: quantize(original, images),
        "share 16 values": lambda: share(original, images, clusters=16),
        "distill to width 24": lambda: distill(original, images, width=24, **tuning),
    }
    networks = {"original": original} | {name: method() for name, method in methods.items() if options.only in name}
    print("| Method | Bytes | Times smaller | Accuracy |\n|---|--:|--:|--:|")
    sizes: list[int] = []
    with tempfile.TemporaryDirectory() as folder:
        for name, network in networks.items():
            sizes.append(export_cell(network, test_images, Path(folder, f"{len(sizes)}.onnx")).size)
            accuracy = np.mean(network(Tensor(test_images)).asnumpy().argmax(1) == test_labels)
            print(f"| {name} | {sizes[-1]:,} | {sizes[0] / sizes[-1]:.1f} | {accuracy:.1%} |")


if __name__ == "__main__":
    main()

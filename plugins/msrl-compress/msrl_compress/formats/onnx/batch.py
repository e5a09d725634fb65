"""Frees the batch size of a graph, by comparing its constants for two sizes."""

import numpy as np

from msrl_compress.formats.onnx.builder import Builder, Value
from msrl_core import InputError
from msrl_core.arrays import Array

TRACED = (2, 3)  # a batch of 1 takes other paths through MindSpore


def free_batch(builder: Builder, other: Builder, first_input: Value) -> None:
    """Compute from the batch size each constant of `builder` that differs in `other`, its trace for the next size."""
    if [node.op_type for node in builder.nodes] != [node.op_type for node in other.nodes]:
        raise InputError("its operators depend on the batch size")
    pairs = list(zip(builder.constants.items(), other.constants.values(), strict=True))
    nodes, builder.nodes = builder.nodes, []
    shapes = {node.input[1] for node in nodes if node.op_type == "Reshape"}
    batch = builder.add("Gather", builder.add("Shape", first_input), 0)
    for (name, small), large in pairs:
        if small.shape != large.shape:
            _rows(builder, batch, small, large)
        elif small.tobytes() == large.tobytes():
            continue
        elif name in shapes and np.count_nonzero(small != large) == 1:
            builder.constants[name] = np.where(small == large, small, -1)
            continue
        else:
            _sizes(builder, batch, small, large)
        builder.nodes[-1].output[0] = name
        del builder.constants[name]
    builder.nodes += nodes


def _sizes(builder: Builder, batch: str, small: Array, large: Array) -> str:
    """Return numbers that grow evenly with the batch."""
    growth = large - small
    grown = builder.add("Mul", builder.cast(batch, small.dtype), growth)
    return builder.add("Add", grown, (small - TRACED[0] * growth).astype(small.dtype))


def _rows(builder: Builder, batch: str, small: Array, large: Array) -> None:
    """Compute a tensor that has a block for each member: the same one, or one that counts, as the rows' indices do."""
    grows = np.array(small.shape) != large.shape
    axis = int(grows.argmax())
    first, second = np.split(small, TRACED[0], axis)
    if np.array_equal(first, second, equal_nan=small.dtype.kind == "f"):
        builder.add("Tile", first, _sizes(builder, batch, np.where(grows, TRACED[0], 1), np.where(grows, TRACED[1], 1)))
        return
    if not np.array_equal(np.concatenate([small, second + second - first], axis), large):
        raise InputError("one of its constants depends on the batch size")
    members = builder.cast(builder.add("Range", 0, batch, 1), small.dtype)
    members = builder.add("Reshape", members, [-1] + [1] * (small.ndim - axis))
    step, start = (np.expand_dims(block, axis) for block in (second - first, first))
    builder.add(
        "Reshape", builder.add("Add", builder.add("Mul", members, step), start), np.where(grows, -1, small.shape)
    )

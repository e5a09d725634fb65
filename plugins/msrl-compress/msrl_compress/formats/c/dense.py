"""Products with a constant matrix, as plain loops that compilers turn into vector instructions."""

import math
import textwrap

import numpy as np

from msrl_compress.formats.c.program import Program, Statement, Tensor, address, type_name
from msrl_compress.packing import int8_form
from msrl_core.arrays import Array

_BLOCK = 64  # outputs whose sums stay in registers: enough to hide the latency of a multiply-add
_LANES = 16
_LEAST_SKIPPED = 128  # with fewer outputs, listing the inputs that are not zero costs more than it saves

_FLOATS = """\
sum[j] = $fma(value, row[j], sum[j]);
sum[j + {1}] = $fma(value, row[j + {1}], sum[j + {1}]);
sum[j + {2}] = $fma(value, row[j + {2}], sum[j + {2}]);
sum[j + {3}] = $fma(value, row[j + {3}], sum[j + {3}]);"""
# A word holds four int8 weights, as digits in base 256. Shifting one to the top leaves the lower ones as a fraction,
# which is taken off the sums afterwards. That is three times as fast as widening each byte.
_WORDS = """\
sum[j] = $fma(value, (float)(int32_t)(row[j] << 24), sum[j]);
sum[j + {1}] = $fma(value, (float)(int32_t)(row[j] << 16), sum[j + {1}]);
sum[j + {2}] = $fma(value, (float)(int32_t)(row[j] << 8), sum[j + {2}]);
sum[j + {3}] = $fma(value, (float)(int32_t)row[j], sum[j + {3}]);"""


def dense(program: Program, x: Tensor, matrix: Array) -> Tensor:
    """Return `x @ matrix`. Weights that are int8 multiples of a step for each output are stored so."""
    rows, outputs = math.prod(x.shape[:-1]), matrix.shape[1]
    weights, step = int8_form(matrix.T) or (matrix.T, None)
    source, narrow = program.contiguous(x), outputs < _LANES
    width = outputs if narrow else outputs + -outputs % _LANES
    result = program.empty((*x.shape[:-1], width), np.float32)
    if narrow:
        code = _dot_products(program, weights)
    else:
        code = _scaled_rows(program, np.pad(weights, ((0, width - outputs), (0, 0))), x.rectified)
    text = (
        f"for (int32_t r = 0; r < {rows}; r++) {{\n"
        f"    const float *x = {address(source)} + r * {x.shape[-1]};\n"
        f"    float *y = {result.array} + r * {width};\n"
        f"{textwrap.indent(code, '    ')}\n}}"
    )
    program.statements.append(Statement(text, [result], reads_whole=[source]))
    result = result.at(result.places[..., :outputs])
    if step is None:
        return result
    return program.compute("{0} * {1}", np.float32, result, step[:, 0] * np.float32(1 if narrow else 2**-24))


def _dot_products(program: Program, weights: Array) -> str:
    """For a few outputs: each is summed in lanes, which are then added by halves."""
    outputs, inputs = weights.shape
    whole = inputs - inputs % _LANES
    lines = [
        f"for (int32_t j = 0; j < {outputs}; j++) {{",
        f"    const {type_name(weights.dtype)} *row = {program.stored(weights).array} + j * {inputs};",
        f"    float sum[{_LANES if whole else 1}] = {{0}};",
    ]
    if whole:
        lines += [
            f"    for (int32_t k = 0; k < {whole}; k += {_LANES}) {{",
            f"        $LANES(l, {_LANES}) sum[l] = $fma(x[k + l], (float)row[k + l], sum[l]);",
            "    }",
            *(f"    for (int32_t l = 0; l < {half}; l++) sum[l] += sum[l + {half}];" for half in (8, 4, 2, 1)),
        ]
    if whole < inputs:
        lines += [f"    for (int32_t k = {whole}; k < {inputs}; k++) sum[0] += x[k] * (float)row[k];"]
    return "\n".join([*lines, "    y[j] = sum[0];", "}"])


def _scaled_rows(program: Program, weights: Array, rectified: bool) -> str:
    """For many outputs: each input adds its weights to a block of sums. After a ReLU, those of 0 are skipped."""
    outputs, inputs = weights.shape
    lines, walk = [], f"for (int32_t k = 0; k < {inputs}; k++) {{"
    if rectified and outputs >= _LEAST_SKIPPED:
        # The list ends with a mark: given a count, gcc -O3 merges pairs of turns, and is five times as slow.
        active = program.empty((inputs + 1,), np.int32).array
        lines = ["int32_t count = 0;", f"{walk} {active}[count] = k; count += $is_not_zero(x[k]); }}"]
        lines += [f"{active}[count] = -1;"]
        walk = f"for (int32_t n = 0, k = {active}[0]; k >= 0; k = {active}[++n]) {{"
    whole = outputs - outputs % _BLOCK
    for start, part, size in ((0, weights[:whole], _BLOCK), (whole, weights[whole:], outputs - whole)):
        if len(part):
            lines += _blocks(program, part.reshape(-1, size, inputs).transpose(0, 2, 1), start, walk)
    return "\n".join(lines)


def _blocks(program: Program, weights: Array, start: int, walk: str) -> list[str]:
    """`weights` is `[blocks, inputs, outputs of a block]`, for the outputs from `start` on."""
    blocks, inputs, size = weights.shape
    quarter, packed = size // 4, weights.dtype == np.int8
    if packed:
        digits = weights.reshape(blocks, inputs, 4, quarter).astype(np.int64)
        weights = (digits << np.arange(0, 32, 8)[:, None]).sum(2).astype(np.uint32)
    row = f"{program.stored(weights).array} + (b * {inputs} + k) * {weights.shape[2]}"
    products, output = (_WORDS if packed else _FLOATS).format(*range(0, size, quarter)), f"y[{start} + b * {size} + j]"
    fraction = f"    for (int32_t j = {quarter}; j < {size}; j++) {output} -= sum[j - {quarter}] * {2**-8}f;"
    return [
        f"for (int32_t b = 0; b < {blocks}; b++) {{",
        f"    float sum[{size}] = {{0}};",
        f"    {walk}",
        f"        const {type_name(weights.dtype)} *row = {row};",
        "        const float value = x[k];",
        f"        $LANES(j, {quarter}) {{",
        textwrap.indent(products, " " * 12),
        "        }",
        "    }",
        f"    for (int32_t j = 0; j < {size}; j++) {output} = sum[j];",
        *[fraction] * packed,
        "}",
    ]

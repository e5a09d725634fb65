"""Steps, kernels and memory planning against NumPy, over generated shapes and layouts. MindSpore takes no part."""

import functools
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msrl_core import InputError
from msrl_engine_cpu import threads
from msrl_engine_cpu.branches import find_phases
from msrl_engine_cpu.checks import require_finite
from msrl_engine_cpu.faults import OutOfRangeError
from msrl_engine_cpu.fusion import fuse, needed
from msrl_engine_cpu.indexing import gather, scatter
from msrl_engine_cpu.loops import build_loop
from msrl_engine_cpu.memory import build
from msrl_engine_cpu.operators import RULES, Use
from msrl_engine_cpu.operators.shapes import concatenate
from msrl_engine_cpu.products import contract, matmul
from msrl_engine_cpu.program import Program
from msrl_engine_cpu.reductions import find_extreme, reduce, total
from msrl_engine_mindspore.guard import NonFiniteError

generated = settings(derandomize=True, database=None, deadline=None, max_examples=150)
sizes = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 48, 64, 65, 100, 130])
shapes = st.lists(sizes, min_size=1, max_size=4).filter(lambda shape: np.prod(shape) < 200_000).map(tuple)
seeds = st.integers(0, 2**16)


def run(program, *views):
    results = [np.full(view.shape, 77, view.dtype) for view in views]
    build(program, list(zip(results, views, strict=True)))()
    return results


def operand(program, shape, random, dtype="float32"):
    """Return small whole numbers, on which float32 is exact, as a view with a random layout and as an array."""
    order, margin = random.permutation(len(shape)), random.integers(2)
    steps = random.choice([1, 1, 1, 1, 2, -1], len(shape))
    stored = random.integers(-4, 5, [shape[axis] * abs(steps[axis]) + margin for axis in order]).astype(dtype)
    key = tuple(slice(None, None, int(step)) for step in steps)
    crop = tuple(slice(size) for size in shape)
    view = program.external(stored).unpermute(order.tolist())[key][crop]
    return view, stored.transpose(np.argsort(order))[key][crop]


@generated
@given(sizes, sizes | st.just(600), sizes, st.sampled_from([(), (), (3,), (2, 2)]), st.integers(0, 4), seeds)
def test_products_match_numpy(rows, depth, columns, batch, ending, seed):
    program, random = Program(), np.random.default_rng(seed)
    (a, x), (b, y) = (
        operand(program, shape, random) for shape in ((*batch, rows, depth), (*batch[1:], depth, columns))
    )
    (bias, z), (other, w) = (operand(program, shape, random) for shape in ((columns,), (*batch, rows, columns)))
    view, wanted = [
        lambda: (matmul(a, b), x @ y),
        lambda: ((matmul(a, b) + bias).then("relu"), np.maximum(x @ y + z, 0)),
        lambda: ((other + matmul(a, b) + bias).then("relu_grad", other), (w + x @ y + z) * (w > 0)),
        lambda: (matmul(a, b).then("tanh_grad", other), x @ y * (1 - w * w)),
        lambda: (matmul(a, b).then("relu") + matmul(a, b), np.maximum(x @ y, 0) + x @ y),
    ][ending]()
    np.testing.assert_array_equal(run(program, view)[0], wanted)


@pytest.mark.parametrize("batch", [(), (1,)])
def test_a_deep_product_that_is_summed_from_parts_matches_numpy(batch):
    program, random = Program(), np.random.default_rng(0)
    (a, x), (b, y) = (operand(program, (*batch, 1536, size), random) for size in (20, 24))
    product = contract(a.transposed, b, 1)
    assert any(step.outputs[0].size == 6 * product.size for step in program.steps)
    np.testing.assert_array_equal(run(program, product)[0], x.swapaxes(-1, -2) @ y)


@settings(generated, max_examples=8)
@given(seeds)
def test_a_chain_of_elementwise_steps_on_large_tensors_matches_numpy(seed):
    program, random = Program(), np.random.default_rng(seed)
    (a, x), (b, y), (c, z) = (operand(program, shape, random) for shape in ((131, 130), (131, 130), (130,)))
    shared = a - c
    got = run(program, ((a * b + c) > 0).then("where", shared * shared, b).to("int32").to("float32") + shared)
    np.testing.assert_array_equal(got[0], np.where(x * y + z > 0, (x - z) ** 2, y) + x - z)


def test_a_chain_becomes_one_step_unless_another_step_reads_its_middle():
    program = Program()
    x = program.external(np.ones((128, 128), np.float32))
    middle = (x * 2 + 1).then("relu")
    for result in (middle * middle - x, middle):
        program.copy(program.external(np.ones((128, 128), np.float32)), result)
    assert [step.option.formulas() for step in fuse(program.steps)[:2]] == [["relu", "add", "mul"], ["sub", "mul"]]


@pytest.mark.parametrize("shape", [(1, 16), (3, 5, 21), (700, 33), (40, 3)])
@pytest.mark.parametrize("order", "CF")
def test_layer_normalisation_and_its_gradient_match_numpy_in_any_layout(shape, order):
    program, random = Program(), np.random.default_rng(0)
    x, dy, gain, bias = (random.normal(2, 3, each).astype("f") for each in (shape, shape, shape[-1], shape[-1]))
    ours, slopes, gains, biases = map(program.external, (x, dy, gain, bias))
    ours = ours if order == "C" else program.external(x.T.copy()).permute(range(len(shape))[::-1])
    use = Use(program, None, {"epsilon": 0.1}, {})
    y, centre, variance = RULES["LayerNorm"](use, ours, gains, biases, -1, -1, 0.1)
    moments = (each.reshape(*shape[:-1], 1) for each in (variance, centre))
    got = run(program, y, *RULES["LayerNormGrad"](use, ours, slopes, *moments, gains, -1, -1))
    scale, scaled = 1 / np.sqrt(x.var(-1, keepdims=True) + 0.1), dy * gain
    normal = (x - x.mean(-1, keepdims=True)) * scale
    dx = scale * (scaled - scaled.mean(-1, keepdims=True) - normal * (scaled * normal).mean(-1, keepdims=True))
    sums = (each.reshape(-1, shape[-1]).sum(0) for each in (dy * normal, dy))
    for found, wanted in zip(got, (normal * gain + bias, dx, *sums), strict=True):
        np.testing.assert_allclose(found.reshape(wanted.shape), wanted, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("shape", [(40, 21, 27), (9, 3, 640)])
@pytest.mark.parametrize("returns_pairs", [False, True])
def test_a_formula_of_all_pairs_is_folded_without_storing_them_unless_they_are_needed(shape, returns_pairs):
    program, random, (rows, count, columns) = Program(), np.random.default_rng(0), shape
    x, y, z = (random.integers(-4, 5, each).astype("f") for each in ((rows, count, 1), (rows, 1, columns), columns))
    gap = program.external(x) - program.external(y)
    pairs, expected = (gap > 0).then("where", gap * program.external(z), gap), np.where(x > y, (x - y) * z, x - y)
    views = [total(pairs, 1), reduce(pairs * gap, "maximum", (1,)), *[pairs] * returns_pairs]
    total_of, greatest, *_ = run(program, *views)
    np.testing.assert_array_equal(total_of[:, 0], expected.sum(1))
    np.testing.assert_array_equal(greatest[:, 0], (expected * (x - y)).max(1))
    assert (max(view.size for step in needed(program.steps) for view in step.outputs) == pairs.size) == returns_pairs


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e20])
def test_a_failed_check_stops_the_tape_before_any_write(monkeypatch, threads, bad):
    monkeypatch.setenv("MSRL_THREADS", threads)
    program, (*weights, x) = Program(), np.ones((3, 128, 128), np.float32)
    first, second, batch = map(program.external, (*weights, x))
    gradients = matmul(first, first), matmul(second, second) * batch
    steps = [(array, view - each) for array, view, each in zip(weights, (first, second), gradients, strict=True)]
    for gradient in gradients:
        require_finite(gradient, squared=True)
    tape, x[-1, -1] = build(program, steps), bad
    for _ in range(50):  # through each way of sharing the work
        with pytest.raises(NonFiniteError):
            tape()
    assert np.all(np.equal(weights, 1))
    x[-1, -1] = 1
    tape()
    assert np.all(np.equal(weights, -127))


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names the features of x86")
@pytest.mark.parametrize("features", ["+sse2,+avx,+avx2,+fma", "+sse2"])
def test_kernels_without_avx512(features):
    """With only SSE2 a vector has four lanes and no masks, as on NEON."""
    if "avx2" in features and not np.core._multiarray_umath.__cpu_features__["AVX512F"]:
        pytest.skip("the other tests use this CPU's widest vectors")
    code = (
        "import runpy, sys; from msrl_engine_cpu.kernels.target import LANES; tests = runpy.run_path(sys.argv[1]); "
        "tests['test_products_match_numpy'](); print(LANES)"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    result = subprocess.run([sys.executable, "-c", code, __file__], env=environment, capture_output=True, text=True)
    assert result.stdout == ("8\n" if "avx2" in features else "4\n"), result.stderr


@generated
@given(shapes, seeds)
def test_broadcasts_and_layouts_match_numpy(shape, seed):
    program, random = Program(), np.random.default_rng(seed)
    thinned = ([size if random.random() < 0.7 else 1 for size in shape] for _ in range(2))
    (a, x), (b, y), (c, z) = (operand(program, each, random) for each in (shape, *thinned))
    results = run(program, (b - c) * a, (a + b).reshape(-1), b.broadcast(shape), a.reshape(*shape[::-1]))
    wanted = (y - z) * x, (x + y).ravel(), np.broadcast_to(y, shape), x.reshape(shape[::-1])
    for got, expected in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, expected)


@generated
@given(shapes, seeds)
def test_reductions_match_numpy(shape, seed):
    program, random = Program(), np.random.default_rng(seed)
    a, x = operand(program, shape, random)
    axes = tuple(axis for axis in range(len(shape)) if random.random() < 0.6) or (0,)
    views = total(a, axes), total(a * a, axes), reduce(a, "maximum", axes), find_extreme(a, axes[0], True, "int64")
    wanted = x.sum(axes), (x * x).sum(axes), x.max(axes), x.argmax(axes[0])
    for got, expected in zip(run(program, *views), wanted, strict=True):
        np.testing.assert_array_equal(got.reshape(expected.shape), expected)


@generated
@given(st.lists(st.tuples(*[st.integers(0, 99)] * 3), min_size=1, max_size=8), st.permutations(range(3)), seeds)
def test_results_may_overwrite_the_inputs_that_they_are_made_from(recipe, targets, seed):
    program, random = Program(), np.random.default_rng(seed)
    memory = random.integers(-1, 2, 4 * 400).astype(np.float32)
    arrays = [memory[start : start + 400].reshape(20, 20) for start in (0, 400, 800)]
    views, values = [program.external(array) for array in arrays], [array.copy() for array in arrays]
    for kind, i, j in recipe:
        (a, x), (b, y) = ((views[index % len(views)], values[index % len(views)]) for index in (i, j))
        view, value = [
            (a + b, x + y),
            (a.transposed, x.T),
            (matmul(a, b).then("sign"), np.sign(x @ y)),
            (a - b[0], x - y[0]),
        ][kind % 4]
        views.append(view)
        values.append(value)
    shift = seed % 2 * 30  # so that a target overlaps two inputs
    outputs = [memory[400 * target + shift :][:400].reshape(20, 20) for target in targets]
    build(program, list(zip(outputs, views[-3:], strict=True)))()
    np.testing.assert_array_equal(outputs, values[-3:])


@pytest.mark.parametrize(
    ("formula", "exact", "low", "high"),
    [
        ("exp", np.exp, -87, 88),
        ("expm1", np.expm1, -20, 20),
        ("log", np.log, 1e-37, 1e38),
        ("log1p", np.log1p, 1e-20, 1e20),
        ("tanh", np.tanh, -12, 12),
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), -80, 80),
        ("softplus", lambda x: np.logaddexp(x, 0), -80, 200),
    ],
)
def test_functions_are_accurate_to_a_few_roundings(formula, exact, low, high):
    spread = np.geomspace(low, high, 50_000) if low > 0 else np.linspace(low, high, 50_000)
    x = np.float32([*spread, *np.geomspace(1e-12, 2, 5000), np.nan, np.inf, -np.inf, 0, -1, -2, 200, -200])
    program = Program()
    with np.errstate(all="ignore"):
        wanted = exact(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(program, program.external(x).then(formula))[0], wanted, rtol=6e-7)


@pytest.mark.parametrize("descending", [False, True])
def test_sorting_is_stable_and_counts_nan_as_the_largest(descending):
    program, random = Program(), np.random.default_rng(0)
    x = random.choice(np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5, -2.5]), (3, 300))
    use = Use(program, None, {"axis": -1, "descending": descending}, {})
    values, positions = run(program, *RULES["Sort"](use, program.external(x)))
    order = np.nan_to_num(x.astype(float), nan=10, posinf=9, neginf=-9)
    np.testing.assert_array_equal(positions, np.argsort(-order if descending else order, kind="stable"))
    np.testing.assert_array_equal(values, np.take_along_axis(x, positions, 1))


@pytest.mark.parametrize("descending", [False, True])
def test_many_short_rows_are_sorted_without_their_positions(descending):
    random = np.random.default_rng(0)
    for shape in [(16, 2), (19, 3), (33, 16), (150, 50), (17, 129), (16, 256)]:
        program, x = Program(), random.standard_normal(shape, np.float32).round(1)
        x.flat[::7] = random.choice(np.float32([np.nan, -np.nan, np.inf, -np.inf]), len(x.flat[::7]))
        use = Use(program, None, {"axis": -1, "descending": descending}, {})
        (values,) = run(program, RULES["Sort"](use, program.external(x))[0])
        np.testing.assert_array_equal(values, np.sort(x)[:, :: -1 if descending else 1])


def test_integers_stay_exact_and_division_never_traps():
    program = Program()
    x, y = np.array([2**62 + 1, -(2**62) - 3, -(2**63), 5]), np.array([7, 7, -1, 0])
    a, b = program.external(x), program.external(y)
    quotient, plus, summed = run(program, a.then("floor_divide", b), a + 1, total(a[:2]))
    assert quotient.tolist() == [(2**62 + 1) // 7, (-(2**62) - 3) // 7, -(2**63), 2**63 - 1]
    assert (plus.tolist(), summed.tolist()) == ((x + 1).tolist(), [-2])


@pytest.mark.parametrize("width", [(), (20,)])
@pytest.mark.parametrize("writing", [False, True])
def test_an_index_out_of_range_raises_and_nothing_more_is_written(width, writing):
    program, x, index = Program(), np.ones((3, *width), np.float32), np.array([2, 2, -3])
    table, indices = program.external(x), [program.external(index)]
    moved = scatter(table, indices, table, add=True) - table if writing else gather(table, indices)
    tape = build(program, [(x, table + moved)])
    for wrong, named in ((3, "3"), (-4, "-4"), (2**62, "2147483647 or beyond"), (-(2**63), "-2147483648 or beyond")):
        index[0] = wrong
        with pytest.raises(OutOfRangeError, match=f"index {named} is out of range for an axis of size 3"):
            tape()
        assert (x == 1).all()
    index[0] = 2
    tape()
    assert x.reshape(3, -1)[:, 0].tolist() == ([2, 1, 3] if writing else [2, 2, 2])


def test_an_index_out_of_range_raises_on_any_thread(monkeypatch):
    monkeypatch.setenv("MSRL_THREADS", "2")
    program, index, result = Program(), np.zeros(20_000, np.int64), np.zeros((20_000, 64), np.float32)
    tape = build(program, [(result, gather(program.external(np.ones((2, 64), np.float32)), [program.external(index)]))])
    for position in (0, -1) * 10:  # the caller starts from the front, and the worker from the back
        index[position] = 2
        with pytest.raises(OutOfRangeError, match="index 2"):
            tape()
        index[position] = 0
    tape()
    assert result.all()


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86 is slow on denormals")
def test_denormals_are_flushed_only_during_a_run():
    program, tiny = Program(), np.float32([2e-38])
    assert run(program, program.external(tiny) * 0.25)[0] == 0
    assert tiny * np.float32(0.25) > 0


def test_results_are_identical_for_any_number_of_threads(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, 300, 600)).astype(np.float32)
    results = []
    for count in ("1", "2", "5"):
        monkeypatch.setenv("MSRL_THREADS", count)
        program, result = Program(), np.zeros((1, 600), np.float32)
        a, b = program.external(x), program.external(y)
        tape = build(program, [(result, total(matmul(matmul(a, b.transposed).then("tanh"), b), 0))])
        for _ in range(30):
            result[...] = 0
            tape()
            results.append(result.tobytes())
    assert len(set(results)) == 1
    np.testing.assert_allclose(result[0], (np.tanh(x @ y.T) @ y).sum(0), atol=0.02)


def test_two_networks_that_share_an_input_run_side_by_side():
    program = Program()
    x, weights = program.external(np.ones((128, 64), np.float32)), np.ones((2, 3, 64, 64), np.float32)
    for layers in weights:
        functools.reduce(matmul, map(program.external, layers), x)
    (sides,) = (phase for phase in find_phases(program.steps, threads=2) if len(phase) == 2)
    assert sorted([program.steps.index(step) for step in side] for side in sides) == [[0, 1, 2], [3, 4, 5]]


@settings(generated, max_examples=60)
@given(st.lists(st.tuples(*[st.integers(0, 99)] * 3), min_size=6, max_size=20), seeds)
def test_branches_on_two_cores_give_the_results_of_one(recipe, seed):
    start, results = np.random.default_rng(seed).normal(size=(4, 96, 96)).astype(np.float32), set()
    for count in ("1", "2"):
        program, arrays = Program(), start.copy()
        views = [program.external(array) for array in arrays]
        for kind, i, j in recipe:
            a, b = views[i % len(views)], views[j % len(views)]
            product = matmul(a, b.transposed if kind % 2 else b)
            views.append([product.then("tanh"), (product + a).then("sign"), a - b][kind % 3])
        with mock.patch.dict(os.environ, MSRL_THREADS=count):
            tape = build(program, list(zip(arrays, views[-4:], strict=True)))  # the results replace the inputs
        for _ in range(5):
            arrays[...] = start
            tape()
            results.add(arrays.tobytes())
    assert len(results) == 1


def test_the_faster_of_two_calls_takes_over_after_a_trial(monkeypatch):
    calls, costs = [], {"shared": 3, "alone": 1}
    monkeypatch.setattr(threads.time, "perf_counter", lambda: sum(costs[name] for name in calls))
    call = threads.fastest_of(lambda: calls.append("shared"), lambda: calls.append("alone"))
    for _ in range(100):
        call()
    assert calls == ["shared"] * 15 + ["alone"] * 85


def test_a_wrong_number_of_threads_is_refused(monkeypatch):
    monkeypatch.setenv("MSRL_THREADS", "many")
    with pytest.raises(InputError, match="MSRL_THREADS is 'many'"):
        threads.pool()


@settings(generated, max_examples=25)
@given(st.integers(1, 4), sizes, sizes, st.sampled_from("12"), seeds)
def test_a_loop_keeps_each_steps_values_for_its_backward_pass(steps, rows, width, cores, seed):
    random, program = np.random.default_rng(seed), Program()
    states, given = (random.integers(-1, 2, (steps + 1, rows, width)).astype(np.float32) for _ in range(2))
    weight, gradient = np.zeros((width, width), np.float32), np.zeros((width, width), np.float32)
    shared = np.lib.stride_tricks.as_strided(gradient, (steps, width, width), (0, *gradient.strides))
    hidden = matmul(program.external(states[0]), program.external(weight).transposed).then("relu")
    hidden = concatenate([hidden, hidden * 3], 1)[:, 1 : width + 1]  # a kept buffer that is filled in parts
    after = (hidden + program.external(given[0])).then("minimum", 2)
    summed = program.external(gradient) + matmul(hidden.transposed, program.external(given[0]))
    with mock.patch.dict(os.environ, MSRL_THREADS=cores):
        loop = build_loop(program, [(states[1], after), (gradient, summed)], [states[:-1], given, states[1:], shared])
    for first in (0, 1):  # with new weights, and then with a step that is not learned from
        weight[...], gradient[...] = random.integers(-1, 2, weight.shape), 0
        loop.forward(range(steps))
        loop.backward(range(first, steps)[::-1])
        hiddens = np.maximum(states[:-1] @ weight.T, 0)
        hiddens = np.concatenate([hiddens, hiddens * 3], 2)[..., 1 : width + 1]
        np.testing.assert_array_equal(states[1:], np.minimum(hiddens + given[:-1], 2))
        np.testing.assert_array_equal(gradient, (hiddens.swapaxes(1, 2) @ given[:-1])[first:].sum(0))

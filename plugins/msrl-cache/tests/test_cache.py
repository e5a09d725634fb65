"""The kernel cache is disposable, and never changes a result."""

import importlib
import pwd
import sys

import numpy as np
import pytest

from msrl_cache.store import cache_directory
from msrl_core.kernels import bind

HELPERS = """
import numpy as np
from numba.extending import overload
from msrl_core.kernels import helper

GAIN, TABLE = 2, np.array([0, 0])

def offset(): ...

@overload(offset)
def _offset():
    return lambda: 0

@helper
def scale(x):
    return x * GAIN + TABLE[1] + offset()
"""
KERNELS = """
import far_away.helpers
from msrl_core.kernels import kernel

@kernel
def scaled(x):
    return far_away.helpers.scale(x)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that imports a kernel afresh, as a new process would, and its helper from another package."""
    monkeypatch.setenv("MSRL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "far_away").mkdir()
    (tmp_path / "nearby.py").write_text(KERNELS)

    def forget():
        for name in ("nearby", "far_away", "far_away.helpers"):
            sys.modules.pop(name, None)

    def start(helpers=HELPERS):
        forget()
        (tmp_path / "far_away/helpers.py").write_text(helpers)
        importlib.invalidate_caches()
        return importlib.import_module("nearby").scaled, sys.modules["far_away.helpers"]

    yield start
    forget()


def result_and_hits(kernel):
    return bind(kernel, 5)(), sum(kernel.stats.cache_hits.values())


def test_a_damaged_entry_is_compiled_again_and_replaced(start):
    assert result_and_hits(start()[0]) == (10, 0)
    (path,) = cache_directory().rglob("*.nbc")
    whole = path.read_bytes()
    start(HELPERS.replace("= 2,", "= 3,"))[0](5)
    (other,) = set(cache_directory().rglob("*.nbc")) - {path}
    for damaged in (b"", whole[:-9], whole[:500] + bytes([whole[500] ^ 1]) + whole[501:], other.read_bytes()):
        path.write_bytes(damaged)
        assert result_and_hits(start()[0]) == (10, 0)
        assert result_and_hits(start()[0]) == (10, 1)


@pytest.mark.parametrize(("old", "new", "result"), [("x * GAIN", "x + GAIN", 7), ("lambda: 0", "lambda: 1", 11)])
def test_an_edited_helper_of_another_package_is_noticed(start, old, new, result):
    assert result_and_hits(start()[0]) == (10, 0)
    assert result_and_hits(start(HELPERS.replace(old, new))[0]) == (result, 0)
    assert result_and_hits(start()[0]) == (10, 1)


@pytest.mark.parametrize(("name", "value", "result"), [("GAIN", 3, 15), ("TABLE", np.array([0, 1]), 11)])
def test_a_patch_takes_effect_and_does_not_outlive_its_process(start, name, value, result):
    for hits in (0, 1):
        kernel, helpers = start()
        setattr(helpers, name, value)
        assert result_and_hits(kernel) == (result, hits)
        assert result_and_hits(start()[0]) == (10, hits)


def test_a_helper_compiled_under_a_patch_that_is_then_undone_is_not_stored(start):
    kernel, helpers = start()
    helpers.GAIN = 3
    helpers.scale(5)
    helpers.GAIN = 2
    kernel(5)
    assert result_and_hits(start()[0]) == (10, 0)


def test_a_cache_that_cannot_be_written_stops_nothing(start, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert [result_and_hits(start()[0]) for _ in range(2)] == [(10, 0)] * 2


def test_a_user_without_a_home_gets_a_temporary_cache(start, tmp_path, monkeypatch):
    for name in ("MSRL_CACHE_DIR", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert result_and_hits(start()[0]) == (10, 0)
    assert cache_directory().is_absolute() and len(list(cache_directory().rglob("*.nbc"))) == 1

"""The defaults for the process, each in a process of its own."""

import json
import os
import platform
import subprocess
import sys

import pytest

NAMES = ("GLOG_v", "MS_OM_PATH", "ONEDNN_MAX_CPU_ISA", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION")

UPDATE = """
import numpy as np
from mindspore import nn
from msrl_core.engine.graph import NoGraphError, export
from msrl_core.engine.jit import JitEngine

class Step(nn.Cell):
    def __init__(self):
        super().__init__()
        self.optimizer = nn.Adam(nn.Dense(1, 1, has_bias=False).trainable_params())

    def construct(self, gradient):
        self.optimizer((gradient,))
        return gradient

    def wrong(self, x):
        return x.reshape(7)

JitEngine().compile(Step())(np.ones((1, 1)))
try:
    export(Step().wrong, [np.ones(1, np.float32)])  # makes MindSpore write a dump
except NoGraphError:
    print("done")
"""


def run(tmp_path, text, **variables):
    (tmp_path / "script.py").write_text(text)
    environment = {name: value for name, value in os.environ.items() if name not in NAMES}
    environment |= {"TMPDIR": str(tmp_path), **variables}
    command = [sys.executable, "script.py"]
    return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("imports", ["import msrl_core, mindspore", "import mindspore, msrl_core"])
def test_mindspore_prints_no_warning_and_leaves_no_file(tmp_path, imports):
    result = run(tmp_path, imports + UPDATE)
    assert (result.stdout, result.stderr) == ("done\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_defaults_yield_to_the_user_and_import_no_mindspore(tmp_path):
    text = "import json, os, sys, msrl_core.engine; print(json.dumps([dict(os.environ), 'mindspore' in sys.modules]))"
    environment, imported = json.loads(run(tmp_path, text, GLOG_v="1").stdout)
    assert (environment["GLOG_v"], imported) == ("1", False)
    assert environment.get("ONEDNN_MAX_CPU_ISA") == (
        "AVX2" if platform.machine().lower() in ("x86_64", "amd64") else None
    )

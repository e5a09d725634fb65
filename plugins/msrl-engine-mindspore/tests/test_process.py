"""The defaults for the process, each in a process of its own."""

import json
import os
import platform
import subprocess
import sys

import pytest

NAMES = ("GLOG_v", "MS_OM_PATH", "ONEDNN_MAX_CPU_ISA", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION")

UPDATE = """
import os
import numpy as np
from mindspore import nn
from msrl_engine_mindspore.graph import NoGraphError, export
from msrl_engine_mindspore.jit import JitEngine
from msrl_engine_mindspore.settings import mindspore_settings

class Step(nn.Cell):
    def __init__(self):
        super().__init__()
        self.optimizer = nn.Adam(nn.Dense(1, 1, has_bias=False).trainable_params())

    def construct(self, gradient):
        self.optimizer((gradient,))
        return gradient

    def wrong(self, x):
        return x.reshape(7)

with mindspore_settings:
    JitEngine().compile(Step())(np.ones((1, 1)))
    try:
        export(Step().wrong, [np.ones(1, np.float32)])  # makes MindSpore write a dump
    except NoGraphError:
        print("done")
assert not {"GLOG_v", "MS_OM_PATH", "ONEDNN_MAX_CPU_ISA"} & os.environ.keys()
mindspore.log.error("The program's own")
"""


def run(tmp_path, text, **variables):
    (tmp_path / "script.py").write_text(text)
    environment = {name: value for name, value in os.environ.items() if name not in NAMES}
    environment |= {"TMPDIR": str(tmp_path), **variables}
    command = [sys.executable, "script.py"]
    return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)


def test_mindspore_is_quiet_and_leaves_no_file_only_while_msrl_uses_it(tmp_path):
    result = run(tmp_path, "import msrl_core, mindspore" + UPDATE)
    assert result.stdout == "done\n"
    assert result.stderr.count("\n") == 1 and "The program's own" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_importing_msrl_sets_no_limit_or_log_level_and_imports_no_mindspore(tmp_path):
    text = "import json, os, sys, msrl_core.engine; print(json.dumps([dict(os.environ), 'mindspore' in sys.modules]))"
    environment, imported = json.loads(run(tmp_path, text).stdout)
    assert (environment.keys() & NAMES, imported) == ({"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"}, False)


@pytest.mark.skipif(sys.platform != "linux" or platform.machine() != "x86_64", reason="x86 Linux")
def test_onednn_takes_the_limit_after_mindspore_is_imported(tmp_path):
    text = """
import mindspore
from msrl_engine_mindspore import settings
settings._DNNL_AVX2 = SSE41 = 0x1  # below what any CPU that runs the test has
with settings.mindspore_settings:
    print(settings._libraries("dnnl")[0].dnnl_get_effective_cpu_isa())
"""
    assert run(tmp_path, text).stdout == "1\n"

"""Compiles a header and calls it, so that it can be checked."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msrl_compress.formats import Runner
from msrl_compress.formats.c.header import Interface, members
from msrl_core import InputError
from msrl_core.arrays import Array


def find_compiler() -> str:
    """Return the path of this machine's own compiler. `$CC` is passed over, since it may name a cross compiler."""
    if not (path := shutil.which("cc")):
        raise InputError("a header is compiled to check it, and there is no `cc` on the PATH. Install gcc or clang")
    return path


def runner(compiler: str, header: str, interface: Interface) -> Runner:
    """Return a function that calls the header's on each row of a batch."""
    call = f"{interface.function}(input, output{', memory' if interface.memory else ''})"
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "check.c"), Path(folder, "check.so")
        source.write_text(f"{header}void check(void *input, void *output, float *memory) {{ {call}; }}\n")
        command = [compiler, "-std=c99", "-O1", "-shared", "-fPIC", str(source), "-o", str(library), "-lm"]
        if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            raise InputError(f"{compiler} failed on it: {' '.join(done.stderr.split()):.300}")
        function = ctypes.CDLL(str(library)).check
    function.argtypes, function.restype = [ctypes.c_void_p] * 3, None

    def run(arrays: Sequence[Array]) -> list[Array]:
        count = len(arrays[0])
        inputs, outputs = (np.zeros(count, members(side)) for side in (interface.inputs, interface.outputs))
        memory = np.array(arrays[-1] if interface.memory else np.zeros((count, 1)), np.float32, order="C")
        for field, array in zip(interface.inputs, arrays, strict=True):
            if field.member:
                inputs[field.member] = array
        for row in range(count):
            function(*(each[row:].ctypes.data for each in (inputs, outputs, memory)))
        return [outputs[member] if member else memory for name, member, _ in interface.outputs if name != "status"]

    return run

import importlib.util
import re
import sys

import pytest

from msrl_core.cli import main


def pytest_collection_finish():
    """With several threads, MindSpore's pool spins after each eager operator, on cores that other tests need."""
    if mindspore := sys.modules.get("mindspore"):
        mindspore.device_context.cpu.op_tuning.threads_num(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_ray") and sys.version_info < (3, 11):
        pytest.skip("Ray needs Python 3.11")


@pytest.fixture
def msrl(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in an empty folder. It returns the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as exit:
            main([*line.split(), *map(str, more)])
        return exit.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="module", autouse=True)
def curves_only_where_they_are_looked_at(request):
    """Drawing one takes longer than most of the runs in these tests."""
    with pytest.MonkeyPatch.context() as patch:
        if importlib.util.find_spec("msrl_report") and not re.search("curve", request.path.read_text("utf-8")):
            patch.setattr("msrl_report.painter.Painter.draw", lambda self, run: None)
        yield

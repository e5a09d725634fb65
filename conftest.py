import pytest

from msrl_core.cli import main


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

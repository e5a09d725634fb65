"""The `msrl` command. Every subcommand is a function in the registry."""

import atexit
import gc
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from msrl_core import MsrlError
from msrl_core.discovery import CORE, installed_registry


def run(arguments: list[str]) -> None:
    """Run the command that `arguments` name, and exit."""
    atexit.register(_skip_last_collections)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a user's module is found but hides nothing
    try:
        _application(arguments[0] if arguments else None)(arguments, prog_name="msrl")
    except MemoryError as error:
        raise MsrlError(f"Memory ran out. {error}") from None
    except SystemExit as exit:
        if not isinstance(exit.code, int | None):
            print(f"error: {exit.code}", file=sys.stderr)
        sys.exit(exit.code if exit.code in (None, 0, 2) else 1)


def _skip_last_collections() -> None:
    """Python's exit would walk all of MindSpore's objects several times. nanobind, as in ALE, reports what is left."""
    if not any(metaclass.__module__ == "nanobind" for metaclass in type.__subclasses__(type)):
        gc.freeze()


def _application(chosen: str | None) -> typer.Typer:
    """Import only the command that was typed. The others appear by their summaries."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_options)
    registry = installed_registry()
    typed = registry.get("command", chosen) if chosen else None
    for entry in registry.entries("command"):
        command = entry.load() if entry is typed else lambda: None
        app.command(entry.name, short_help=entry.summary)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"msrl {metadata.version(CORE)}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Reinforcement learning on MindSpore. Start with: msrl train ppo CartPole-v1"""

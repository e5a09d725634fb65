"""`msrl describe`."""

import shutil
import textwrap
from collections.abc import Iterable
from contextlib import closing
from typing import Annotated

import attrs
import typer

from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_core.errors import suggest
from msrl_core.registry import Entry
from msrl_core.state.files import to_json
from msrl_runs.cli.words import config_source, names_a_file, split_words
from msrl_runs.config.environment import Copies, EnvironmentChoice
from msrl_runs.config.reference import Setting, list_settings
from msrl_runs.config.run import RunConfig, all_presets, find_preset
from msrl_runs.config.settings import RunSettings, read_run
from msrl_runs.environments import open_environment


def describe(
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME | ALGORITHM ENV | CONFIG] [KEY=VALUE]...")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a run's settings as a config file.")] = False,
) -> None:
    """Show the settings of an algorithm or another component, or all the settings that a run will use.

    \b
    msrl describe                    the top-level settings
    msrl describe ppo                an algorithm, an environment or any other name
    msrl describe ppo CartPole-v1    a run with its preset, given the arguments of `msrl train`
    """
    names, overrides = split_words(words)
    if not (words or as_json):
        _print_settings(list_settings(RunSettings))
    elif len(names) == 1 and not (overrides or as_json or names_a_file(names[0])):
        _describe_name(names[0])
    else:
        _describe_run(RunConfig.resolve(read_run(config_source(names), overrides), installed_registry()), as_json)


def _describe_run(config: RunConfig, as_json: bool) -> None:
    if as_json:
        print(to_json(config.to_json(), indent=2))
        return
    env = config.env
    tuned = env and config.settings.preset and find_preset(type(config.algorithm), str(env.name))
    task = env.name if env else "data"
    print(f"{config.algorithm_name} on {task}, with {'its tuned preset' if tuned else 'the defaults'}\n")
    _print_settings(list_settings(config.settings))
    if env:
        copies = Copies(number=env.number, num_proc=env.num_proc, curriculum=env.curriculum or None)
        _print_settings(list_settings(copies, "env."))
        if own := env.entry.load_config():
            _print_settings(list_settings(own(**env.settings), "env."))
    if config.data:
        _print_settings(list_settings(config.data.settings, "data."))
    _print_settings(list_settings(config.algorithm.config, "algorithm."))


def _describe_name(name: str) -> None:
    registry = installed_registry()
    entries = [entry for entry in registry if entry.name.lower() == name.lower()]
    for entry in entries:
        _describe_entry(entry)
    if entries and not any(entry.kind == "env" and entry.name[-1] != ":" for entry in entries):
        return
    try:
        _describe_environment(EnvironmentChoice.resolve({"type": name}, registry), with_settings=not entries)
    except InputError as error:
        near = suggest(name, [entry.name for entry in registry])
        raise InputError(f"Nothing is named {name!r}. {near}" if near.startswith("Did") else str(error)) from None


def _describe_entry(entry: Entry) -> None:
    print(f"{entry.name} ({entry.kind}, from {entry.package})\n{entry.summary}\n")
    if entry.kind == "env":
        _print_settings(list_settings(Copies, "env."))
    if entry.kind in ("algorithm", "env") and (config := entry.load_config()):
        _print_settings(list_settings(config, f"{entry.kind}."))
    if entry.kind == "backend" and entry.config:
        _print_settings(list_settings(entry.load_config(), f"{entry.name}."))
    if entry.kind == "algorithm" and (presets := all_presets(entry.load())):
        names = " ".join(presets).split()
        print(f"\nTuned presets: {', '.join(names)}. See one with: msrl describe {entry.name} {names[0]}")


def _describe_environment(choice: EnvironmentChoice, with_settings: bool) -> None:
    with closing(open_environment(choice, 0, 1)) as env:
        if with_settings:
            _describe_entry(attrs.evolve(choice.entry, name=choice.name))
        print()
        for name, value in (attrs.asdict(env.spaces, recurse=False) | dict(env.config)).items():
            if value not in (None, {}) and name != "reward":
                print(f"{name}: {value if isinstance(value, str) else repr(value)}")


def _print_settings(settings: Iterable[Setting]) -> None:
    width = min(shutil.get_terminal_size().columns, 120)
    for key, value, text in settings:
        print(f"{key} = {value}")
        print(textwrap.fill(text, width, initial_indent="    ", subsequent_indent="    "))

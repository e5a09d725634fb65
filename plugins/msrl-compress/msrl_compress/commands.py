"""`msrl export` and `msrl compress`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Column, Table

from msrl_cache.collector import importing_libraries
from msrl_core import InputError
from msrl_runs.config.files import read_override

if TYPE_CHECKING:
    from msrl_compress.compressing import Measures

_Run = Annotated[Path, typer.Argument(help="The run's directory, from training or from compressing.")]
_Checkpoint = Annotated[str, typer.Option(help="The checkpoint: best, last, or the name of a folder in checkpoints/.")]


def export(
    run: _Run,
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="The file format: onnx, mindir or c. By default it follows the suffix of --out, or else is onnx."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The file to write. By default policy.onnx, policy.mindir or policy.h."),
    ] = None,
    checkpoint: _Checkpoint = "best",
    states: Annotated[
        int, typer.Option(min=1, help="The number of visited states on which the file is checked against the agent.")
    ] = 1000,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Export a run's policy as one file that maps raw observations to the environment's actions."""
    with importing_libraries():
        from msrl_compress import exporting
    with contextlib.redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the result
        result = exporting.export(
            run, out, overrides or (), format=format, checkpoint=checkpoint, states=states, overwrite=overwrite
        )
    checks = [] if result.agreement is None else [f"{result.agreement:.2%} of actions are the agent's"]
    checks += [] if result.error is None else [f"numbers differ by {result.error:.1e} at most"]
    print(f"Wrote {result.path} ({result.size:,} bytes): {', '.join(result.inputs)} -> {', '.join(result.outputs)}")
    print(f"On {result.states:,} states, {' and '.join(checks)}.")
    if exporting.PROBABILITIES in result.outputs:
        print("This agent samples its actions. To play as it does, draw each action from the output `probabilities`.")


def compress(
    run: _Run,
    methods: Annotated[list[str] | None, typer.Argument(metavar="METHOD [KEY=VALUE]...")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The directory of the new run. By default RUN-compressed.")
    ] = None,
    checkpoint: _Checkpoint = "best",
    states: Annotated[
        int, typer.Option(min=2, help="The number of visited states to calibrate and fine-tune on.")
    ] = 20_000,
    episodes: Annotated[int, typer.Option(min=2, help="The number of episodes on which each agent is scored.")] = 20,
    seed: Annotated[
        int, typer.Option(min=0, help="The random seed of the states, the fine-tuning and the episodes.")
    ] = 0,
) -> None:
    """Compress a run's agent into a new run, for example: msrl compress RUN distill width=16 quantize

    \b
    The methods are applied in the order given, each followed by its settings:
      distill    train a narrower network to imitate it    width, steps, learning_rate
      factorize  split layers into low-rank pairs, by SVD  rank, steps, learning_rate
      prune      remove small weights or whole units       amount, by, steps, learning_rate
      share      cluster weights into a few shared values  clusters
      quantize   round weights to int8
    """
    chain, overrides = read_words(methods or ())
    with importing_libraries():
        from msrl_compress import compressing
    with contextlib.redirect_stdout(sys.stderr):
        result = compressing.compress(
            run, chain, out, overrides, checkpoint=checkpoint, states=states, episodes=episodes, seed=seed
        )
    before, after = result.before, result.after
    table = Table("", Column("Before", justify="right"), Column("After", justify="right"), box=None)
    for (name, old), new in zip(_cells(before).items(), _cells(after).values(), strict=True):
        table.add_row(name, old, new)
    Console().print(table)
    ratio = before.export_bytes / after.export_bytes
    print(f"The export is {ratio:.1f} times smaller. The run is in {result.run.directory}")


def read_words(words: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the methods and the overrides in a command line. A setting belongs to the method before it."""
    chain: list[dict[str, Any]] = []
    overrides = []
    for word in words:
        if "=" not in word:
            chain.append({"type": word})
        elif word.startswith(("env.", "env=", "data.", "data=", "algorithm.")):
            overrides.append(word)
        elif chain and not word.startswith("type="):
            chain[-1].update([read_override(word)])
        else:
            raise InputError(f"{word} belongs to no method. Write the method, then its settings: prune amount=0.9")
    return chain, overrides


def _cells(measures: "Measures") -> dict[str, str]:
    cells = {
        f"{measures.format} file, bytes": f"{measures.export_bytes:,}",
        "Checkpoint, bytes": f"{measures.checkpoint_bytes:,}",
        "Latency, µs": f"{measures.latency * 1e6:.1f}",
    }
    if measures.agreement is not None:
        cells["Action agreement"] = f"{measures.agreement:.2%}"
    cells |= {f"Mean {escape(name)} difference": f"{error:.2g}" for name, error in measures.leaf_errors.items()}
    if measures.mean_return is None:
        return cells
    return cells | {"Return": f"{measures.mean_return:.1f} ± {measures.return_error:.1f}"}

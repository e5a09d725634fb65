"""Checkpoints: a folder of safetensors files and one JSON file, which appears whole or not at all."""

import json
import os
import re
import shutil
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from msrl_core.errors import InputError, TrainingError
from msrl_core.state.files import DRAFT, atomic_write, to_json
from msrl_core.state.parts import State

FORMAT_VERSION = 1
_MANIFEST = "checkpoint.json"
_NOTE_TYPES: dict[str, Any] = {
    **dict.fromkeys(("steps", "episodes", "updates"), int),
    **dict.fromkeys(("train_seconds", "score"), int | float),
    **dict.fromkeys(("log_bytes", "parts", "encoding"), dict),
}
_REPLACED = ".replaced"
"""The suffix of a checkpoint while a newer one takes its name. It counts until that one is there."""


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).absolute()


@attrs.frozen(order=True)
class Checkpoint:
    """One checkpoint of a run. Its `policy` part is enough to act, and `training` has the rest for a resume."""

    path: Path = attrs.field(converter=_absolute)

    @property
    def steps(self) -> int:
        """The step count in its name."""
        return int(self.path.stem.partition("-")[2])

    @property
    def manifest(self) -> dict[str, Any]:
        """The format version, the step count, each part's checksum, and whatever else was noted."""
        try:
            manifest = _Manifest(json.loads((self.path / _MANIFEST).read_bytes()), self)
        except (OSError, ValueError, TypeError) as error:
            raise self._damaged(error) from None
        version = manifest["format_version"]
        if version != FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version}, but this msrl reads {FORMAT_VERSION}. Upgrade msrl.")
        for key, kind in _NOTE_TYPES.items():
            if (key in manifest or key in ("steps", "parts")) and not isinstance(manifest[key], kind):
                raise self._damaged(f"{_MANIFEST} has {manifest[key]!r:.40} as its {key}")
        return manifest

    def read(self, part: str) -> State:
        """Return one part's arrays, checked against their checksum."""
        checksums = self.manifest["parts"]
        if part not in checksums:
            raise InputError(f"{self.path} holds no {part} state. Use one of the checkpoints named step-*.")
        try:
            state = safetensors.numpy.load_file(self.path / f"{part}.safetensors")
        except (OSError, SafetensorError) as error:
            raise self._damaged(error) from None
        if _checksum(state) != checksums[part]:
            raise self._damaged(f"{part}.safetensors does not match its checksum")
        return state

    def _damaged(self, cause: object) -> InputError:
        others = [other.path.name for other in Checkpoints(self.path.parent).all("step") if other.path != self.path]
        offer = "There is no other."
        if others:
            offer = f"Remove that folder to fall back on {others[-1]}, which `msrl eval` also takes as --checkpoint."
        return InputError(f"The checkpoint {self.path} is damaged: {cause}. {offer}")


class _Manifest(dict[str, Any]):
    def __init__(self, notes: dict[str, Any], checkpoint: Checkpoint) -> None:
        super().__init__(notes)
        self._checkpoint = checkpoint

    def __missing__(self, key: str) -> Any:
        raise self._checkpoint._damaged(f"{_MANIFEST} lacks {key!r}")


@attrs.frozen
class Checkpoints:
    """A folder of checkpoints named `step-N` and `best-N`, where N is the step count."""

    folder: Path = attrs.field(converter=_absolute)

    def all(self, kind: str) -> list[Checkpoint]:
        """Return the checkpoints of one kind, oldest first."""
        paths = sorted(self.folder.glob(f"{kind}-*"), reverse=True)
        named = {path.stem: path for path in paths if re.fullmatch(rf"{kind}-\d+(\{_REPLACED})?", path.name)}
        return sorted(map(Checkpoint, named.values()))

    def find(self, which: str) -> Checkpoint:
        """Return `last`, `best` (the last, if nothing was evaluated) or the checkpoint with this name."""
        best, steps = self.all("best"), self.all("step")
        choices = {checkpoint.path.name: [checkpoint] for checkpoint in best + steps}
        choices |= {"best": best or steps, "last": steps}
        if which not in choices:
            raise InputError(f"{self.folder} has no checkpoint {which!r}. Choose from: {', '.join(choices)}.")
        if not choices[which]:
            raise InputError(f"There is no checkpoint in {self.folder}. Check the path, or train until one is saved.")
        return choices[which][-1]

    def write(
        self,
        kind: str,
        steps: int,
        parts: Mapping[str, State],
        keep: int | None,
        unbounded: Collection[str] = (),
        **notes: Any,
    ) -> None:
        """Add or replace a checkpoint, then keep only the newest `keep` of its kind, if given.

        The policy must be finite, except for the arrays named in `unbounded`.
        """
        for name, value in non_finite(parts["policy"]).items():
            if name not in unbounded:
                raise TrainingError(
                    f"{name} holds {value} at step {steps:,}, so it is not saved. Check the code that writes it."
                )
        target = self.folder / f"{kind}-{steps:012d}"
        replaced = target.with_suffix(_REPLACED)
        try:
            with atomic_write(target, locked=True) as draft:
                draft.mkdir(parents=True)
                _write_files(draft, parts, {"format_version": FORMAT_VERSION, "steps": steps, **notes})
                if target.exists():
                    shutil.rmtree(replaced, ignore_errors=True)
                    target.rename(replaced)
        except (OSError, SafetensorError) as error:
            raise TrainingError(f"Cannot write {target}: {error}. Earlier checkpoints are intact.") from None
        shutil.rmtree(replaced, ignore_errors=True)
        for old in self.all(kind)[:-keep] if keep else ():
            self.discard(old)

    def discard(self, checkpoint: Checkpoint) -> None:
        """Delete a checkpoint atomically, so that a partial one is never left under its name."""
        draft = self.folder / DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        if checkpoint.path.suffix != _REPLACED:
            shutil.rmtree(checkpoint.path.with_suffix(_REPLACED), ignore_errors=True)
        shutil.rmtree(checkpoint.path.rename(draft))


def non_finite(state: State) -> dict[str, str]:
    """Return `NaN` or `infinity` for the name of each array that holds one."""
    found = {name: array for name, array in state.items() if array.dtype.kind == "f" and not np.isfinite(array).all()}
    return {name: "NaN" if np.isnan(array).any() else "infinity" for name, array in found.items()}


def find_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Return the checkpoint at `path`, or the last one in a folder of checkpoints or a run directory."""
    path = Path(path)
    if (path / _MANIFEST).exists():
        return Checkpoint(path)
    return Checkpoints(path / "checkpoints" if (path / "checkpoints").is_dir() else path).find("last")


def _write_files(folder: Path, parts: Mapping[str, State], manifest: dict[str, Any]) -> None:
    checksums = {}
    for part, state in parts.items():
        arrays = {name: np.asarray(array, order="C") for name, array in state.items()}
        safetensors.numpy.save_file(arrays, folder / f"{part}.safetensors")
        checksums[part] = _checksum(arrays)
    (folder / _MANIFEST).write_text(to_json(manifest | {"parts": checksums}, 2) + "\n", encoding="utf-8")
    for path in folder.iterdir():
        shutil.copymode(folder / _MANIFEST, path)  # safetensors makes files that only their owner can read


def _checksum(state: State) -> int:
    checksum = 0
    for name in sorted(state):
        checksum = zlib.crc32(state[name].data, zlib.crc32(name.encode(), checksum))
    return checksum

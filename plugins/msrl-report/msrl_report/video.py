"""Writes an evaluation as a GIF or an MP4, a frame at a time."""

import contextlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

from PIL import GifImagePlugin, Image, ImageChops

from msrl_core import InputError, MsrlError
from msrl_core.arrays import Array
from msrl_core.state.files import atomic_write
from msrl_runs.viewing import Viewer

Encoder = Generator[None, Image.Image, None]

_SHORTEST_DELAY = 2
"""In hundredths of a second. Browsers slow down a GIF whose delays are shorter."""


class Video(Viewer):
    """The file appears once it is whole. Frames of another size than the first are scaled to it."""

    def __init__(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self._path, self._overwrite, self._stack = Path(path), overwrite, contextlib.ExitStack()
        self._encoder: Encoder | None = None

    def __enter__(self) -> "Video":
        path = self._path
        if path.suffix.lower() not in _ENCODERS or path.is_dir():
            raise InputError(f"Cannot write a video to {path}. Give a file name that ends in .gif or .mp4.")
        if path.exists() and not self._overwrite:
            raise InputError(f"{path} exists already. Choose another name, or add --overwrite.")
        if path.suffix.lower() == ".mp4":
            _ffmpeg()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.ExitStack() as stack:
                self._draft = stack.enter_context(atomic_write(path))
                self._draft.touch()
                stack.push(self._finish)
                self._stack = stack.pop_all()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
        return self

    def show(self, frame: Array, fps: float) -> bool:
        image = Image.fromarray(frame)
        try:
            if self._encoder is None:
                self._size = image.size
                self._encoder = _ENCODERS[self._path.suffix.lower()](self._draft, image.size, fps)
                next(self._encoder)
            self._encoder.send(image.resize(self._size))
        except OSError as error:
            raise MsrlError(f"Cannot write {self._path}: {error}") from None
        return True

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _finish(self, *error: Any) -> None:
        if self._encoder is not None:
            self._encoder.close()
        if error[0] is None and not self._draft.stat().st_size:
            raise MsrlError(f"Nothing was written to {self._path}. Any message from FFmpeg is above.")


def _gif(path: Path, size: tuple[int, int], fps: float) -> Encoder:
    """Store what changed in each frame, in its own palette. Pillow's `save` would hold every frame in memory."""
    with path.open("wb") as file:
        file.writelines(GifImagePlugin.getheader(Image.new("P", size), info={"loop": 0})[0])
        previous, frames, written = None, 0, 0
        with contextlib.suppress(GeneratorExit):
            while True:
                image = yield
                frames += 1
                delay = round(100 * frames / fps) - written
                if delay < _SHORTEST_DELAY and previous is not None:
                    continue
                delay = max(delay, _SHORTEST_DELAY)
                box = (0, 0, *size) if previous is None else ImageChops.difference(image, previous).getbbox()
                box = box or (0, 0, 1, 1)
                patch = image.crop(box).quantize(method=Image.Quantize.MAXCOVERAGE)
                file.writelines(GifImagePlugin.getdata(patch, box[:2], duration=10 * delay, include_color_table=True))
                previous, written = image, written + delay
        file.write(b";")


def _mp4(path: Path, size: tuple[int, int], fps: float) -> Encoder:
    even = ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]  # H.264 needs it
    writer = _ffmpeg().write_frames(
        str(path.absolute()), size, fps=float(fps), codec="libx264", macro_block_size=1, output_params=even
    )
    with contextlib.closing(writer):
        next(writer)
        while True:
            writer.send((yield).tobytes())


def _ffmpeg() -> Any:
    try:
        import imageio_ffmpeg  # type: ignore[import-untyped]

        imageio_ffmpeg.get_ffmpeg_exe()
    except (ImportError, RuntimeError):
        raise InputError("An MP4 needs FFmpeg. Run `pip install imageio-ffmpeg`, or write a .gif.") from None
    return imageio_ffmpeg


_ENCODERS = {".gif": _gif, ".mp4": _mp4}

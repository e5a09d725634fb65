"""Plays an evaluation in a window, at the environment's own pace."""

import time
from typing import Any

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_runs.viewing import Viewer

_INSTEAD = "write a file with --video out.gif instead"


class Window(Viewer):
    """Closing it, or pressing Escape, lets the evaluation finish unseen at full speed."""

    def __enter__(self) -> "Window":
        try:
            import tkinter
        except ImportError:
            raise InputError(f"A window needs Python's tkinter. Install it (python3-tk), or {_INSTEAD}.") from None
        try:
            self._root = root = tkinter.Tk(className="msrl")
        except tkinter.TclError as error:
            raise InputError(f"Cannot open a window: {error}. Use a desktop, or {_INSTEAD}.") from None
        root.withdraw()
        root.title("msrl eval")
        root.resizable(False, False)
        root.protocol("WM_DELETE_WINDOW", self._dismiss)
        root.bind("<Escape>", self._dismiss)
        self._image = tkinter.PhotoImage(master=root)
        tkinter.Label(root, image=self._image, borderwidth=0).pack()
        self._wanted, self._due = True, 0.0
        return self

    def show(self, frame: Array, fps: float) -> bool:
        height, width, _ = frame.shape
        self._image.configure(data=b"P6 %d %d 255\n%b" % (width, height, frame.tobytes()), format="PPM")
        if not self._due:
            self._root.deiconify()
        time.sleep(max(self._due - time.monotonic(), 0))
        self._due = time.monotonic() + 1 / fps
        self._root.update()
        return self._wanted

    def __exit__(self, *error: Any) -> None:
        self._root.destroy()

    def _dismiss(self, *_: Any) -> None:
        self._wanted = False
        self._root.withdraw()

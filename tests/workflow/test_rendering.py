import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import msrl_core
from msrl_core import InputError
from msrl_core.discovery import installed_registry
from msrl_report.video import Video

TWINS = [entry for entry in installed_registry().entries("env") if entry.package == "msrl-envs-classic"]


@pytest.fixture
def run(tasks):
    return msrl_core.train({"algorithm": "q-learning", "env": "walks:Walk", "steps": 1000}, out="run")


@pytest.fixture
def painted(tasks):
    class Painted(tasks.Walk):
        """As red as it is far along. It reuses its frame, whose sides are odd."""

        metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        frame = np.zeros((15, 21, 3), np.uint8)

        def render(self):
            self.frame[..., 0] = 50 * self.place
            return self.frame if self.render_mode == "rgb_array" else None

    return Painted


def read_gif(path):
    with Image.open(path) as gif:
        return [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]


@pytest.mark.parametrize("entry", TWINS, ids=lambda entry: entry.name)
def test_a_twin_draws_copy_0(entry):
    env, alone = (entry.load()({"seed": 0}, number) for number in (3, 1))
    env.reset(), alone.reset()
    frames = {env.render().tobytes()}
    for _ in range(12):
        env.step(env.action * 0 + 1), alone.step(alone.action * 0 + 1)
        frames.add(env.render().tobytes())
    frame = env.render()
    assert frame.dtype == np.uint8 and frame.shape[2] == 3 and env.config["render_fps"] > 0
    assert np.array_equal(frame, alone.render())
    assert len(frames) > 1 or entry.name == "CliffWalking-v1"  # which walks off the cliff and back to the start


def test_a_gif_holds_every_state_of_each_episode(run, painted):
    assert msrl_core.evaluate(run, {"env": painted}, episodes=2, video="new/out.gif").lengths == [4, 4]
    frames = read_gif("new/out.gif")
    assert [(frame[0, 0, 0], delay) for frame, delay in frames] == [(red, 100) for red in (0, 50, 100, 150, 200)] * 2
    assert os.listdir("new") == ["out.gif"]  # noqa: PTH208


def test_an_mp4_plays_back(run, painted):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    msrl_core.evaluate(run, {"env": painted}, episodes=1, video="out.mp4")
    about, *frames = ffmpeg.read_frames("out.mp4")
    assert (about["fps"], about["size"]) == (10, (22, 16))
    np.testing.assert_allclose([frame[0] for frame in frames], [0, 50, 100, 150, 200], atol=12)


@pytest.mark.parametrize("env", ["CliffWalking-v1", "gym:CliffWalking-v1"])
def test_a_video_ends_at_the_goal_and_replaces_a_file_only_if_asked(msrl, env):
    if env.startswith("gym:"):
        pytest.importorskip("pygame")
    msrl("train q-learning CliffWalking-v1 episodes=2000 --out run")
    Path("out.gif").write_text("mine")
    assert "--overwrite" in msrl(f"eval run env={env} --video out.gif", 2).err
    assert Path("out.gif").read_text() == "mine"
    msrl(f"eval run env={env} --episodes 1 --video out.gif --overwrite")
    assert len({frame.tobytes() for frame, _ in read_gif("out.gif")}) == 14


def test_a_fast_gif_keeps_its_length_and_memory_stays_flat():
    tracemalloc.start()
    with Video("out.gif") as video:
        for index in range(200):
            frame = np.zeros((200, 200, 3), np.uint8)
            frame[:index] = 255
            video.show(frame, 125)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    frames = read_gif("out.gif")
    assert min(delay for _, delay in frames) == 20 and abs(sum(delay for _, delay in frames) - 1600) <= 20
    assert frames[-1][0][:197].all() and peak < 20 * frame.nbytes


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--video out.gif", "Walk does not render"),
        ("--video out.avi", ".gif or .mp4"),
        ("--video walks.py/a.gif", "Cannot write"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(msrl, run, words, message):
    assert message in msrl(f"eval run {words}", 2).err
    assert not list(Path().glob("*out*"))


def test_a_bad_frame_is_explained(run, painted):
    painted.frame = np.zeros((4, 4, 3))
    with pytest.raises(InputError, match="float64 of shape"):
        msrl_core.evaluate(run, {"env": painted}, video="out.gif")


@pytest.mark.skipif(sys.platform != "linux", reason="only X11 can lack a display")
def test_no_display_is_explained(msrl, run, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "--video" in msrl("eval run --render", 2).err


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_the_window_shows_frames_until_it_is_closed():
    pytest.importorskip("tkinter")
    script = """
import numpy as np
from PIL import ImageGrab
from msrl_report.window import Window
with Window() as window:
    shown = [window.show(np.full((40, 60, 3), (9, 99, 199), np.uint8), 20) for _ in range(5)]
    print(all(shown), (np.array(ImageGrab.grab()) == (9, 99, 199)).all(-1).sum())
    window._root.eval(window._root.protocol("WM_DELETE_WINDOW"))
    print(window.show(np.zeros((40, 60, 3), np.uint8), 20))
"""
    command = ["xvfb-run", "-a", "-s", "-screen 0 200x200x24", sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True, timeout=60) == "True 2400\nFalse\n"

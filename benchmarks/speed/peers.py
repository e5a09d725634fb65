"""Each peer's own virtual environment."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_TORCH, _ENVPOOL, _PHYSICS = "torch==2.13.0", "envpool==1.2.*", "gymnasium[box2d,mujoco]"
REQUIREMENTS = {
    "sb3": (
        "stable-baselines3==2.9.*",
        "sb3-contrib==2.9.*",
        _TORCH,
        "ale-py",
        "opencv-python-headless",
        "popgym",
        _PHYSICS,
    ),
    "sbx": ("sbx-rl==0.28.*", _TORCH, _PHYSICS),
    "rejax": ("rejax==0.1.3", "gymnax<1"),
    "tianshou": ("tianshou==2.1.*", _TORCH, _ENVPOOL),
    "rltools": ("rltools[mkl]==2.2.*", "gymnasium[mujoco]"),
    "envpool": (_ENVPOOL,),
    "pufferlib": ("pufferlib==2.0.2",),  # its newest wheel: the source of later ones downloads libraries as it builds
}


def add_folder_option(parser: argparse.ArgumentParser) -> None:
    """Add `--peers-dir`."""
    default, meaning = Path(__file__).parents[1] / ".peers", "where the peers' virtual environments live"
    parser.add_argument("--peers-dir", type=Path, default=default, metavar="DIR", help=meaning)


def interpreter(peer: str, folder: Path, requirements: Sequence[str] = ()) -> Path:
    """Return the Python of the peer's environment under `folder`, installing it first if need be."""
    home, requirements = folder.absolute() / peer, requirements or REQUIREMENTS[peer]
    python, receipt, wanted = home / "bin" / "python", home / "requirements.txt", "\n".join(requirements)
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {peer} in {home}", file=sys.stderr)
        if not (home / "bin" / "pip").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True, stdout=sys.stderr)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr)
        receipt.write_text(wanted)
    return python

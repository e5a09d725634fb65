"""A Ray of one's own, which nothing else can reach and which reaches nothing else.

`ray.init()` cannot give that. It listens on every interface, finds its own address by aiming a socket at a public
one, and starts a server that asks the clouds' metadata addresses where it runs, even with the dashboard and usage
reports switched off. So the node is built here, from Ray's internals.
"""

import contextlib
import functools
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import psutil
from ray import _raylet
from ray._private import ray_constants, services, utils
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node
from ray._private.parameter import RayParams

LOOPBACK = "127.0.0.1"
_STORE_BYTES = 256 << 20
"""For large messages in flight. It takes memory only as it is used, and Ray spills beyond it to disk."""
_SECONDS_TO_END = 5
_DIE_WITH_PARENT = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9); os.execv(sys.argv[1], sys.argv[1:])"
"""PR_SET_PDEATHSIG, SIGKILL. The raylet's other agent would outlive a killed driver by a minute."""
_SYSTEM = {
    "enable_metrics_collection": False,
    "enable_pipe_based_agent_to_parent_health_check": True,
    "task_events_report_interval_ms": 0,
    "process_group_cleanup_enabled": False,  # no signals to whole groups: `_end` names each process
}


@contextlib.contextmanager
def private_ray(cpus: int, **system: Any) -> Iterator[str]:
    """Run a head node with room for `cpus` workers and these system settings, and give its address."""
    own = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this makes loopback the node's address
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_REDIS_ADDRESS": None,
        "RAY_AUTH_MODE": "token",  # the machine's other users can reach loopback too
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="msrl-ray-", ignore_cleanup_errors=True))
        stack.callback(reset_auth_token_state)
        stack.enter_context(variables(**own))
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read as Ray was imported
        reset_auth_token_state()
        head = loopback_node(cpus, temp_dir=folder, session_name="session", _system_config=_SYSTEM | system)
        yield stack.enter_context(head).gcs_address


@contextlib.contextmanager
def loopback_node(cpus: int, **params: Any) -> Iterator[Node]:
    """Run a node inside `private_ray`: its head, or with `gcs_address` another. Its workers import what we can."""
    ray_params = RayParams(
        node_ip_address=LOOPBACK,
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},  # Ray would ask the cloud about any that it found
        object_store_memory=min(_STORE_BYTES, psutil.virtual_memory().available // 4),
        include_dashboard=False,
        dashboard_agent_listen_port=0,
        no_monitor=True,
        env_vars={"PYTHONPATH": os.pathsep.join(sys.path)},
        **params,
    )
    node = _QuietNode.__new__(_QuietNode)  # held from the start, so that a half-built one is ended too
    node.all_processes = {}
    # A signal to our process group must leave Ray running while training saves. The kernel still ends it with us.
    apart = functools.partial(services.ConsolePopen, start_new_session=utils.detect_fate_sharing_support())
    try:
        with mock.patch.object(services, "ConsolePopen", apart):
            node.__init__(ray_params, head="gcs_address" not in params, shutdown_at_exit=False)  # type: ignore[misc]
        yield node
    finally:
        processes = [info.process for infos in node.all_processes.values() for info in infos]
        _end([process.pid for process in processes])
        for process in processes:
            process.poll()


@contextlib.contextmanager
def variables(**values: str | None) -> Iterator[None]:
    """Set or remove these environment variables for a while."""
    with contextlib.ExitStack() as stack:
        for name, value in values.items():
            stack.callback(_set_variable, name, os.environ.get(name))
            _set_variable(name, value)
        yield


def _set_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None) if value is None else os.environ.update({name: value})


class _QuietNode(Node):
    def start_api_server(self, **_: Any) -> None:
        """Start none."""

    def start_raylet(self, *arguments: Any, **keywords: Any) -> None:
        """A raylet insists on a dashboard agent, which is slow to start. Give it one that waits for its end."""
        for name in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"):  # the agent's way to say "no port"
            port = getattr(_raylet, f"{name}_PORT_NAME")
            _raylet.persist_port(self._session_dir, self._node_id, port, -1)  # type: ignore[attr-defined]
        python = services._build_python_executable_command_memory_profileable

        def command(component: str, *rest: Any) -> list[str]:
            if component == ray_constants.PROCESS_TYPE_DASHBOARD_AGENT:
                return [sys.executable, "-ISc", "open(0).read()"]
            launcher = [sys.executable, "-ISc", _DIE_WITH_PARENT] if sys.platform == "linux" else []
            return [*launcher, *python(component, *rest)]

        with mock.patch.object(services, python.__name__, command):
            super().start_raylet(*arguments, **keywords)


def _end(pids: list[int]) -> None:
    """Kill these processes and their descendants. A node that is thrown away has nothing to put in order."""
    processes = []
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            parent.suspend()  # so that it starts no more
            processes += [parent, *parent.children(recursive=True)]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs([process for process in processes if process.pid in pids], _SECONDS_TO_END)

"""This process's one connection to Ray."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from unittest import mock

import ray
from ray._private import auto_init_hook, ray_constants, services

from msrl_core import InputError
from msrl_core.system.memory import require_memory
from msrl_deploy_ray.private import private_ray, variables
from msrl_deploy_ray.settings import RaySettings

_SECONDS_TO_ANSWER = 5
_HTTP2_SETTINGS = b"\x04"
"""The fourth byte of the first frame that each side sends."""
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _HTTP2_SETTINGS + bytes(5)
_WORKER_BYTES = 80 << 20
"""The least that a worker of Ray holds."""


class _Connection:
    """Ray allows a process one connection, so deployments that overlap share it, and the last one closes it."""

    def __init__(self) -> None:
        self._stack, self._users, self._private = contextlib.ExitStack(), 0, False

    @contextlib.contextmanager
    def use(self, settings: RaySettings) -> Iterator[bool]:
        """Connect, unless the program has. Give whether the Ray is a private one, whose CPUs are not counted."""
        if not ray.is_initialized():
            with contextlib.ExitStack() as stack:
                if settings.address is None:
                    count = settings.worker_num
                    require_memory(count * _WORKER_BYTES, f"Starting {count:,} workers", "Lower deploy.worker_num.")
                stack.enter_context(joined(settings.address or stack.enter_context(private_ray(settings.worker_num))))
                self._stack, self._private = stack.pop_all(), settings.address is None
        elif settings.address and _port(settings.address) != _port(now := ray.get_runtime_context().gcs_address):
            raise InputError(f"This process is connected to the Ray at {now}. Leave deploy.address out to use that.")
        self._users += 1
        try:
            yield self._private
        finally:
            self._users -= 1
            if not self._users:
                self._private = False
                self._stack.close()


connected = _Connection().use


@contextlib.contextmanager
def joined(address: str) -> Iterator[None]:
    """Be connected to the cluster at `address`."""
    _check_reachable(address)
    # The first keeps Ray from aiming a socket at a public address to learn its own. The second would upload the
    # working directory under `uv run`.
    plain = mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
    # Otherwise a call to Ray as the connection closes would start a Ray with its defaults.
    with plain, mock.patch.object(auto_init_hook, "enable_auto_connect", False):
        try:
            _connect(address)
            yield
        finally:
            with _keeping_signals():
                ray.shutdown()


def node_address() -> str:
    """Return the address at which the cluster's other machines reach this one. For a private Ray it is loopback."""
    own = ray.get_runtime_context().get_node_id()
    return next(node["NodeManagerAddress"] for node in ray.nodes() if node["NodeID"] == own)


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes, also where something else holds the port."""
    host = address.rpartition(":")[0].strip("[]")
    try:
        with socket.create_connection((host, _port(address)), _SECONDS_TO_ANSWER) as head:
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                head.sendall(_HTTP2_GREETING)
                if head.recv(4)[3:] != _HTTP2_SETTINGS:
                    raise ConnectionError("what answers is not Ray")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot reach a Ray cluster at {address}: {error}. "
            "Start one there with `ray start --head`, or leave deploy.address out for a private local one."
        ) from None
    if not services.find_node_ids():
        raise InputError(f"This machine is not a node of a Ray cluster. Join it first: ray start --address={address}")


def _connect(address: str) -> None:
    with variables(RAY_gcs_server_port_wait_time_s="1"), _keeping_signals():
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
            reason = str(error.__cause__ or error).strip().splitlines()[0]
            raise InputError(
                f"Cannot join the Ray cluster at {address}. Check deploy.address, and that this machine is one of its "
                f"nodes, with its token and its versions of Ray and Python. Ray said: {reason}"
            ) from None


@contextlib.contextmanager
def _keeping_signals() -> Iterator[None]:
    """Ray takes over SIGTERM, on which training saves."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _port(address: str) -> int:
    return int(address.rpartition(":")[2])

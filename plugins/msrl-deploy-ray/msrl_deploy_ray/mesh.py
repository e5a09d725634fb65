"""Sockets from every learner to every other, and the two collectives on them. This module does not import Ray.

Ray's own collectives need PyTorch on a CPU, and its messages take longer than an update, so these use ZeroMQ.
"""

import collections
import hmac
import pickle
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import zmq

from msrl_core import TrainingError
from msrl_core.arrays import Array, even_shares

_HEADER = struct.Struct("<32sI8s")
"""The secret, the sender, and what kind of message it is."""
_POLL_MILLISECONDS, _CONNECT_MILLISECONDS = 100, 30_000
_WHOLE_BYTES = 32_768
"""Up to this size, the latency of a second round costs more than it saves in bytes."""


class PeerLostError(TrainingError):
    """A learner has failed or is gone, so the others can exchange nothing until they are joined anew."""


class Mesh:
    """One learner's end. Messages from each sender are taken in order, and those without the secret are dropped.

    Args:
        host: The address of this machine that the others can reach.
        secret: 32 bytes that only this run's learners have.
        watch: Called ten times a second of waiting, with the seconds so far. It raises to end the wait.

    Attributes:
        address: Where it listens.
    """

    def __init__(self, index: int, host: str, secret: bytes, watch: Callable[[float], None] = lambda _: None) -> None:
        self.index, self._secret, self._watch = index, secret, watch
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._context.setsockopt(zmq.RECONNECT_IVL, -1)  # whoever takes a lost learner's port must not get the secret
        self._context.setsockopt(zmq.IMMEDIATE, 1)  # a socket can send only while it is connected
        self._context.setsockopt(zmq.IPV6, ":" in host)
        self._inbox = self._context.socket(zmq.PULL)
        self._inbox.setsockopt(zmq.RCVTIMEO, _POLL_MILLISECONDS)
        self._inbox.bind(f"tcp://[{host}]:*" if ":" in host else f"tcp://{host}:*")
        self.address = self._inbox.getsockopt_string(zmq.LAST_ENDPOINT)
        self._outboxes: dict[int, zmq.Socket[bytes]] = {}
        self._early = collections.defaultdict[int, collections.deque[tuple[bytes, memoryview]]](collections.deque)

    def connect(self, addresses: Sequence[str]) -> None:
        """Take every learner's `address`, in order, and wait until they are connected. If one is not, sending fails."""
        for index, address in enumerate(addresses):
            if index != self.index:
                self._outboxes[index] = self._context.socket(zmq.PUSH)
                self._outboxes[index].setsockopt(zmq.SNDHWM, 0)  # no limit on what is queued
                self._outboxes[index].connect(address)
        all(outbox.poll(_CONNECT_MILLISECONDS, zmq.POLLOUT) for outbox in self._outboxes.values())

    def all_gather(self, kind: bytes, item: Any) -> list[Any]:
        """Return every learner's `item`, in order. All must name the same `kind`, in eight bytes at most."""
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        for index in self._outboxes:
            self._send(index, kind, data)
        items = [pickle.loads(self._receive(index, kind)) for index in self._outboxes]  # noqa: S301 (it had the secret)
        return [*items[: self.index], item, *items[self.index :]]

    def all_reduce(self, values: Array) -> None:
        """Replace the flat `values` by their sum over the learners, which has the same bits on each.

        Each learner sums one slice and sends it round, so it sends under twice the array however many there are.
        """
        if len(self._outboxes) < 2 or values.nbytes <= _WHOLE_BYTES:
            self._sum(dict.fromkeys(self._everyone(), values))
            return
        shares = even_shares(len(values), len(self._everyone()))
        slices = {index: values[share.start : share.stop] for index, share in enumerate(shares)}
        self._sum(slices)
        for index in self._outboxes:
            self._send(index, b"summed", slices[self.index])
        for index in self._outboxes:
            slices[index][...] = np.frombuffer(self._receive(index, b"summed"), values.dtype)

    def close(self) -> None:
        """Close the sockets, so that the other learners' waits raise `PeerLostError`."""
        self._context.destroy()

    def _check_connections(self) -> None:
        if not all(outbox.poll(0, zmq.POLLOUT) for outbox in self._outboxes.values()):
            raise PeerLostError("A connection to another learner has been closed.")

    def _everyone(self) -> range:
        return range(len(self._outboxes) + 1)

    def _sum(self, parts: dict[int, Array]) -> None:
        """Send each learner its part, and add up in ours what they send, in the order of the learners."""
        own = parts[self.index]
        for index in self._outboxes:
            self._send(index, b"part", parts[index])
        terms = [np.frombuffer(self._receive(index, b"part"), own.dtype) for index in self._outboxes]
        if self.index > 1:  # the first two terms commute
            terms.insert(self.index, own.copy())
            own[...] = terms.pop(0)
        for term in terms:
            own += term

    def _send(self, index: int, kind: bytes, data: Any) -> None:
        try:
            self._outboxes[index].send_multipart([_HEADER.pack(self._secret, self.index, kind), data], zmq.DONTWAIT)
        except zmq.Again:
            raise PeerLostError(f"The connection to learner {index} is closed.") from None

    def _receive(self, index: int, kind: bytes) -> memoryview:
        waited, early = 0.0, self._early[index]
        while not early:
            if (frames := self._next_frames()) is None:
                waited += _POLL_MILLISECONDS / 1000
                self._watch(waited)
                self._check_connections()
            elif len(frames) == 2 and len(frames[0]) == _HEADER.size:
                secret, sender, named = _HEADER.unpack(frames[0].buffer)
                if hmac.compare_digest(secret, self._secret):
                    self._early[sender].append((named.rstrip(b"\0"), frames[1].buffer))
        named, data = early.popleft()
        if named != kind:
            raise TrainingError(
                f"Learners {self.index} and {index} are out of sync. A trainer, learner or hook must decide by the "
                "run's own data and seeds, not by the clock or a file. Or use one learner."
            )
        return data

    def _next_frames(self) -> list[zmq.Frame] | None:
        try:
            return self._inbox.recv_multipart(copy=False)
        except zmq.Again:
            return None

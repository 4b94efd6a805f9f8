"""A worker's way to the server. Away from the server's node, workers merge their gradients first.

The first worker on such a node serves the server's socket address there, from threads of its own.
The others push to it as they would to the server. If it dies, their pushes in flight are lost, and
the next to connect takes its place.
"""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from rondel.algos.training.messages import Push, WorkerId, merge

from . import channel
from .base import result_or_none
from .server import Reply

STOP = Reply(None, stop=True)
SWITCH_SECONDS = 0.0005  # how soon the merger's threads get a turn while their worker computes
PATIENCE_DECAY = 0.98
FROZEN_SECONDS = 5.0


class Merger:
    """Gathers pushes from many threads, and forwards each group of them as one.

    A group leaves when it is as large as the server allows, or when every worker has pushed since
    the last time that all had. So the node's workers fall into step. One that is later than the
    time of a whole push is not waited for again until it has come. A pull gets the reply to the
    latest group, and so costs the server nothing.
    """

    def __init__(self, forward: Callable[[list[Push]], Reply]) -> None:
        self._forward = forward
        self._lock = threading.Lock()
        self._known: set[WorkerId] = set()
        self._pushed: set[WorkerId] = set()
        self._most, self._patience = 1, 0.0
        self._latest = STOP
        self._open_group()

    def push(self, push: Push) -> Reply:
        latest = self._latest
        held = latest.snapshot and latest.snapshot.target_version == push.target_version
        if push.is_pull and held and self._most > 1:
            return latest
        with self._lock:
            group, reply = self._group, self._reply
            group.append(push)
            self._known.add(push.worker_id)
            self._pushed.add(push.worker_id)
            self._patience = max(push.seconds, PATIENCE_DECAY * self._patience)
            if everyone := self._pushed == self._known:
                self._pushed = set()
            if leaving := everyone or len(group) >= self._most:
                self._open_group()
        if not leaving:
            try:
                return reply.result(self._patience)
            except TimeoutError:
                leaving = self._give_up_waiting(group)
        if leaving:
            try:
                self._latest = answer = self._forward(merge(group))
                self._most = answer.most_merged
                reply.set_result(answer)
            except Exception as error:
                reply.set_exception(error)
        return reply.result()

    def _give_up_waiting(self, group: list[Push]) -> bool:
        """Returns whether `group` was still open."""
        with self._lock:
            if still_open := group is self._group:
                self._known = self._pushed | {push.worker_id for push in group}
                self._pushed = set()
                self._open_group()
            return still_open

    def _open_group(self) -> None:
        self._group: list[Push] = []
        self._reply: Future[Reply] = Future()


class ServerLink:
    """Calls to the server. If it is out of reach, the reply says to stop."""

    def __init__(self, server: Any, address: channel.Address | None = None) -> None:
        """Workers that give the same `address` merge their gradients as those of one node do."""
        self._server, self._longest_push = server, 0.0
        self._merger, self._line = Merger(partial(_through_ray, server)), None
        if not (address := address or result_or_none(server.address.remote())):
            return
        if channel.serve(address, self._merger.push):
            sys.setswitchinterval(SWITCH_SECONDS)
        else:
            self._line = channel.connect(address)

    def call(self, method: str, *arguments: Any) -> Reply:
        return _call(self._server, method, *arguments)

    def push(self, push: Push) -> Reply:
        if not self._line:
            return self._merger.push(push)
        self._longest_push = max(self._longest_push, push.seconds)
        deadline = time.monotonic() + FROZEN_SECONDS + 2 * self._longest_push
        reply = channel.exchange(
            self._line, push, lambda: self._server_is_alive() and time.monotonic() < deadline
        )
        if reply or time.monotonic() < deadline:
            return reply or STOP
        self._line.close()  # the merger is frozen, so go on without it, and without this push
        self._line = None
        return self.call("wait", push.worker_id, push.target_version)

    def close(self) -> None:
        if self._line:
            self._line.close()

    def _server_is_alive(self) -> bool:
        return bool(result_or_none(self._server.address.remote()))


def _through_ray(server: Any, pushes: list[Push]) -> Reply:
    return _call(server, "push", channel.encode(pushes))


def _call(server: Any, method: str, *arguments: Any) -> Reply:
    message = result_or_none(getattr(server, method).remote(*arguments))
    return channel.decode(message) if message else STOP

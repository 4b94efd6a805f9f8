"""A direct line between processes on one node, for pushes, and the form in which those travel.

A Ray call costs about a millisecond of CPU, which is more than a small gradient does. This is a
Unix socket with no file, which only Linux has. Both ends prove that they know a key, which travels
through Ray.
"""

import os
import pickle
import secrets
import select
import socket
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, NamedTuple

import numpy as np

CHECK_SECONDS, STALL_SECONDS = 1.0, 10
LARGE_BYTES = 1_000_000
HEADER = struct.Struct("QQ")  # a part's size, and how many parts follow it

# A pickle, which Ray passes on far faster than it would the objects. Or a list of a pickle and its
# large arrays as raw bytes, which neither end then has to copy.
Message = bytes | list[Any]


def encode(value: Any) -> Message:
    large = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < LARGE_BYTES):
            large.append(np.frombuffer(buffer.raw(), np.uint8))
        return small

    first = pickle.dumps(value, 5, buffer_callback=is_small)
    return [first, *large] if large else first


def decode(message: Message) -> Any:
    first, *large = _parts(message)
    return pickle.loads(first, buffers=large)


def _parts(message: Message) -> list[Any]:
    return message if isinstance(message, list) else [message]


class Address(NamedTuple):
    name: str
    key: bytes


def new_address() -> Address:
    return Address(f"\0rondel-{secrets.token_hex(16)}", secrets.token_bytes(32))


def serve(address: Address, answer: Callable[[Any], Any]) -> bool:
    """From now on, reply to each value with `answer(value)`, on a thread for each client.

    Returns False, and does nothing, if the address is taken on this node or there are no such
    sockets. What `answer` raises is raised in the client.
    """
    if sys.platform != "linux":
        return False
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address.name)
        listener.listen(socket.SOMAXCONN)
    except OSError:
        listener.close()
        return False

    def talk(line: socket.socket) -> None:
        with line, suppress(OSError, EOFError, AuthenticationError):
            _greet(line, address.key, deliver_challenge, answer_challenge)
            while True:
                value = _receive(line)
                try:
                    reply = answer(value)
                except Exception as error:
                    reply = error
                _send(line, reply)

    def accept() -> None:
        with listener, suppress(OSError):
            while True:
                threading.Thread(target=talk, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return True


def connect(address: Address) -> socket.socket | None:
    """None if nobody who knows the key serves the address on this node."""
    line = socket.socket(socket.AF_UNIX)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):  # a frozen process still accepts
        line.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", STALL_SECONDS, 0))
    try:
        line.connect(address.name)
        _greet(line, address.key, answer_challenge, deliver_challenge)
    except (OSError, EOFError, AuthenticationError):
        line.close()
        return None
    return line


def exchange(line: socket.socket, value: Any, alive: Callable[[], bool]) -> Any:
    """The reply, or None if the other end is lost. While it is silent, `alive` is asked."""
    ready = select.poll()
    ready.register(line, select.POLLIN)
    try:
        _send(line, value)
        while not ready.poll(1000 * CHECK_SECONDS):
            if not alive():
                return None
        reply = _receive(line)
    except (OSError, EOFError):
        return None
    if isinstance(reply, Exception):
        raise reply
    return reply


def _greet(line: socket.socket, key: bytes, *steps: Callable[[Any, bytes], None]) -> None:
    line.setblocking(True)  # whatever default timeout the user's code has set
    with Connection(os.dup(line.fileno())) as connection:
        for step in steps:
            step(connection, key)


def _send(line: socket.socket, value: Any) -> None:
    first, *large = _parts(encode(value))
    line.sendall(HEADER.pack(len(first), len(large)) + first)
    for number, part in enumerate(large, 1):
        line.sendall(HEADER.pack(len(part), len(large) - number))
        line.sendall(part)


def _receive(line: socket.socket) -> Any:
    message, left = [], 1
    while left:
        size, left = HEADER.unpack(_read(line, HEADER.size))
        message.append(_read(line, size))
    return decode(message)


def _read(line: socket.socket, size: int) -> Any:
    content, done = np.empty(size, np.uint8), 0
    while done < size:
        if not (count := line.recv_into(content.data[done:], 0, socket.MSG_WAITALL)):
            raise EOFError
        done += count
    return content

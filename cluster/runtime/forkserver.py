"""A process that does the slow imports once, and forks a private Ray's workers from itself.

Otherwise every actor, and every replacement, would import Ray, torch and Numba on its own. Users'
modules are imported only after the fork, so they may start threads or open devices. This file is
also that process's script, and so imports nothing of ours at the top.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

DEFAULT_ENVIRON = {
    "OMP_NUM_THREADS": "1",
    # Or glibc hands each large tensor's memory back, and page faults take a tenth of the time.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}


@contextmanager
def forkserver(modules: Sequence[str], environ: Mapping[str, str]) -> Iterator[list[str]]:
    """Yields arguments for Python, after which a script runs with `modules` imported already."""
    from .cleanup import Cleanup

    if sys.platform != "linux":  # other systems' libraries do not survive a fork
        yield []
        return
    with Cleanup() as cleanup:
        address = str(cleanup.folder / "socket")  # the folder is closed to other users
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            setup = json.dumps([listener.fileno(), [*map(os.path.abspath, sys.path)], modules])
            cleanup.start(
                [sys.executable, "-P", __file__, setup],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a worker will meet the same error, and report it
                pass_fds=[listener.fileno()],
                env={**DEFAULT_ENVIRON, **os.environ, **environ, "SPT_NOENV": "1"},
            )
        yield ["-I", "-S", str(Path(__file__).with_name("forkserver_client.py")), address]


def _import(path: list[str], modules: list[str]) -> None:
    gc.disable()  # imports create only objects that stay, so a collection would find nothing
    # The first call finds the memory for process titles, and must precede any change of environ.
    importlib.import_module("ray._raylet").setproctitle("rondel forkserver")
    sys.path[:0] = path
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _fork_on_call(listener: socket.socket) -> socket.socket:
    """Returns only in a child, with its caller."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    while True:
        caller, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return caller
        caller.close()


def _replace_caller(caller: socket.socket) -> None:
    """Take on the caller's arguments and environment, and end when it does."""
    with caller.makefile() as lines:
        (python, *sys.argv), environ = json.loads(lines.readline())
    if (python, environ.get("PYTHONPATH")) != (sys.executable, os.environ.get("PYTHONPATH")):
        os._exit(0)  # it has a runtime env with other code, and must start the ordinary way
    caller.sendall(b"\n")
    os.environ.clear()
    os.environ.update(environ)
    os.setpgid(0, 0)  # Ray ends a worker's whole group

    def exit_with_caller() -> None:
        with suppress(OSError):
            caller.recv(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=exit_with_caller, daemon=True).start()


def _reseed() -> None:
    """Give each fork its own random numbers. Python does so itself for the `random` module."""
    if generator := sys.modules.get("numpy.random"):
        generator.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


if __name__ == "__main__":
    _descriptor, _path, _modules = json.loads(sys.argv[1])
    _import(_path, _modules)
    with socket.socket(fileno=_descriptor) as _listener:
        _caller = _fork_on_call(_listener)
    _replace_caller(_caller)
    _reseed()
    runpy.run_path(sys.argv[0], run_name="__main__")

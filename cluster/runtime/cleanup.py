"""Ends the processes that a run started and removes its temporary files, even after SIGKILL.

Each process that we start leads a POSIX session of its own. Its descendants stay in that session
when they are orphaned, so the session tells our processes from any other that the caller starts.
This file is also the script that cleans up for a killed driver, and so imports nothing of ours.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

# The folder holds Unix sockets, whose paths may have at most 103 bytes on some systems.
LONGEST_TMPDIR = 70
# Collects session ids until its input closes, which the driver's death does, then runs this file.
WATCHDOG = 'sessions=$(cat); exec "$@" $sessions'


class Cleanup:
    """A temporary folder and a set of processes, which all go when the `with` block ends."""

    def __init__(self, longest_tmpdir: int = LONGEST_TMPDIR) -> None:
        fits = len(os.fsencode(tempfile.gettempdir())) <= longest_tmpdir
        self.folder = Path(tempfile.mkdtemp(prefix="rondel-", dir=None if fits else "/tmp"))
        self._leaders: list[subprocess.Popen[bytes]] = []
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, "sh", sys.executable, "-P", __file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def start(self, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Like `Popen`. The terminal's signals do not reach the process: they are the driver's."""
        process = subprocess.Popen(command, start_new_session=True, **options)
        self._leaders.append(process)
        assert self._watchdog.stdin
        os.write(self._watchdog.stdin.fileno(), b"%d\n" % process.pid)
        return process

    def processes(self) -> list[psutil.Process]:
        """Those that were started here, and their descendants."""
        return _in_sessions({leader.pid for leader in self._leaders})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        kill(self.processes())
        for leader in self._leaders:
            leader.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
        with self._watchdog:
            os.killpg(self._watchdog.pid, signal.SIGKILL)


def with_descendants(roots: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Those of `roots` that still exist, and their descendants."""
    found = []
    for root in roots:
        with suppress(psutil.Error):
            found += [root, *root.children(recursive=True)]
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _in_sessions(sessions: Collection[int]) -> list[psutil.Process]:
    """Includes descendants that have left the session, as an env's simulator may."""
    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) in sessions:
                members.append(psutil.Process(pid))
    return with_descendants(members)


if __name__ == "__main__":
    kill(_in_sessions({*map(int, sys.argv[2:])}))
    shutil.rmtree(sys.argv[1], ignore_errors=True)

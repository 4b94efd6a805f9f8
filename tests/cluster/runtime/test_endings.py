"""However a run ends, it is saved if it can be, and its processes and temporary files go."""

import os
import pty
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from rondel.cluster.runtime.cleanup import Cleanup, kill
from rondel.cluster.storage import locations
from tests.support import RONDEL, alive, curve, rondel, summary, wait_for

TRAIN = [*RONDEL, "train", "--env", "CartPole-v1", "--workers", "1", "--out", "run"]
TRAIN += ["--seconds", "300", "--stop-return", "none", "--checkpoint-seconds", "300"]
# Adopts orphans, as `systemd --user` does, so that they never see process 1 as their parent.
SUBREAPER = """
import ctypes, subprocess, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0
print(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, process_group=0).pid, flush=True)
sys.stdin.read()
"""
WITH_A_BYSTANDER = """
import os, signal, subprocess, threading, rondel
from tests.support import curve, wait_for

def start_one():
    global bystander
    wait_for(lambda: curve("run", "time/fps"))
    bystander = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    os.kill(os.getpid(), signal.SIGTERM)

signal.signal(signal.SIGTERM, lambda *_: None)
threading.Thread(target=start_one).start()
rondel.train(env="CartPole-v1", workers=1, seconds=300, stop_return=None, out="run")
assert bystander.communicate(b"alive")[0] == b"alive"
"""


@pytest.fixture
def tmpdir_of_51(monkeypatch):
    """A TMPDIR too long for the paths that Ray would give its sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="t" * 38) as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


@contextmanager
def training(command, **options):
    with psutil.Popen(command, **options) as process:
        try:
            wait_for(lambda: curve("run", "time/fps"))
            family = process.children(recursive=True)
            yield process, family
        finally:
            kill([process])


def wait_until_nothing_is_left(family, folder):
    wait_for(lambda: not any(map(alive, family)) and not any(folder.iterdir()), seconds=10)


def test_a_closed_terminal_saves_the_run(tmpdir_of_51):
    terminal, line = pty.openpty()
    with training(["setsid", "--ctty", *TRAIN], stdin=line, stdout=line, stderr=line) as started:
        run, family = started
        os.close(line)
        os.close(terminal)
        assert run.wait(60) == 128 + signal.SIGHUP
    assert summary("run")["status"] == "interrupted" and locations.load("run").state["updates"]
    wait_until_nothing_is_left(family, tmpdir_of_51)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_nohup_outlasts_a_hangup_and_sigkill_leaves_nothing_under_a_subreaper(tmpdir_of_51):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with training([sys.executable, "-c", SUBREAPER, "nohup", *TRAIN], **pipes) as (reaper, family):
        assert any(tmpdir_of_51.iterdir())
        driver = int(reaper.stdout.readline())
        try:
            os.killpg(driver, signal.SIGHUP)
            before = len(curve("run", "time/fps"))
            wait_for(lambda: len(curve("run", "time/fps")) > before + 3)
            os.kill(driver, signal.SIGKILL)
            wait_until_nothing_is_left(family, tmpdir_of_51)
        finally:
            kill(family)


def test_a_reader_that_leaves_ends_the_run_quietly_and_saved():
    with subprocess.Popen(
        [*TRAIN, "--no-ray"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        assert run.stdout.readline().startswith(b"Training")
        run.stdout.close()
        assert run.stderr.read() == b""
    assert summary("run")["status"] == "interrupted" and locations.load("run").state["updates"]


@pytest.mark.parametrize(("limit", "status"), [("1e9", "interrupted"), ("500", "finished")])
def test_without_ray_a_signal_does_not_wait_for_an_evaluation(limit, status):
    """The first game of this env's evaluation lasts for hours."""
    command = [*RONDEL, "train", "a3c", "--env", "quirks:Straggler()", "--no-ray", "--out", "run"]
    with psutil.Popen([*command, "--eval-env-kwargs", "{folder: .}", "--steps", limit]) as run:
        try:
            wait_for(Path("0").exists)
            run.terminate()
            assert run.wait(30) == 128 + signal.SIGTERM
        finally:
            kill([run])
    assert summary("run")["status"] == status and locations.load("run").state["updates"]


def test_a_subprocess_of_another_thread_survives_a_run(tmpdir_of_51, pytestconfig):
    path = f"{pytestconfig.rootpath}:{os.environ['PYTHONPATH']}"
    program = [sys.executable, "-c", WITH_A_BYSTANDER]
    subprocess.run(program, env=os.environ | {"PYTHONPATH": path}, check=True, timeout=300)
    assert not list(tmpdir_of_51.iterdir())


def test_sockets_fit_whatever_the_length_of_tmpdir(tmp_path, monkeypatch):
    (long := tmp_path / ("t" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    with Cleanup() as cleanup:
        assert len(os.fsencode(cleanup.folder / "plasma_store")) <= 103
    assert not cleanup.folder.exists()


def test_an_env_that_cannot_be_made_shows_the_users_own_lines():
    output = rondel("train", "--env", "raising:Unmakeable-v0", "--no-ray", status=1)
    assert "ValueError: broken constructor" in output and "in users_own_function" in output
    assert "site-packages" not in output

"""The Ray that Rondel starts for itself."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rondel import RondelError
from rondel.cluster.runtime import private_ray
from rondel.cluster.runtime.ray_queries import internals_are_tested
from rondel.cluster.storage import locations
from tests import hosts
from tests.support import RONDEL, alive, curve, rondel, summary, wait_for


@pytest.mark.skipif(bool(hosts.unavailable()), reason=str(hosts.unavailable()))
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("ray", ["installed", "untested"])
def test_it_listens_on_loopback_only_and_contacts_nothing(tmp_path, ray):
    """In a bare namespace, from which nothing can leave, and with none of Ray's settings given."""
    home = tmp_path / "home"
    home.mkdir()
    bare = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "calls",
        "-e",
        "trace=bind,connect,sendto,listen",
    ]
    environ = {key: os.environ[key] for key in ("PATH", "PYTHONPATH", "XDG_STATE_HOME")} | {
        "HOME": str(home)
    }
    module = "probes" if ray == "installed" else "later_ray"
    env = ["--env", f"{module}:Witness-v0", "--env-kwargs", f"{{folder: {tmp_path}}}"]
    options = ["--seconds", 2, "--workers", 1, "--eval-max-steps", 5, "--out", "run"]
    output = rondel("train", *env, *options, prefix=bare + trace, env=environ)

    calls = Path("calls").read_text()
    if ray == "untested" or not internals_are_tested():
        # `ray start` tries whether ports are free, but must not listen on them.
        listened_on = r"(?=(?:(?!\n\1 +bind\(\2,)[\s\S])*\n\1 +listen\(\2,)"
        calls = re.sub(rf'(?m)^(\d+) +bind\((\d+), .*"0\.0\.0\.0".*$(?!{listened_on})', "", calls)
    found = re.findall(r'(\w+)\(\d+, .*?port=htons\((\d+)\).*?(?:addr\(|INET6, )"(.*?)"', calls)
    assert {"bind", "connect"} <= {call for call, _, _ in found}
    outside = {entry for entry in found if entry[2] not in ("127.0.0.1", "::1", "::ffff:127.0.0.1")}
    assert not outside
    assert not list(home.iterdir())
    homes = [path.read_text() for path in tmp_path.glob("home-*")]
    assert homes == [str(home)] * 3, "the driver, the worker and the evaluator"
    assert re.search(r"pid=\d+.*the witness is here", output), "an actor's print is passed on"
    assert "no episode has ended yet" in output and summary("run")["env_steps"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_whole_group_saves_if_it_can_and_leaves_no_process(number):
    command = ["train", "--workers", "1", "--seconds", "300", "--checkpoint-seconds", "300"]
    with psutil.Popen(
        [*RONDEL, *command, "--out", "run"], start_new_session=True, stdout=subprocess.DEVNULL
    ) as run:
        steps = wait_for(lambda: curve("run", "time/fps")[2:])[-1][0]
        family = run.children(recursive=True)
        os.killpg(run.pid, number)
        status = run.wait(60)
    if number != signal.SIGKILL:
        assert (status, summary("run")["status"]) == (128 + number, "interrupted")
        assert locations.load("run").state["env_steps"] >= steps
    wait_for(lambda: not any(map(alive, family)), seconds=5)


def test_a_ray_that_listens_beyond_loopback_is_stopped(monkeypatch):
    entry = SimpleNamespace(status=psutil.CONN_LISTEN, laddr=("0.0.0.0", 6379))
    head, stopped = SimpleNamespace(net_connections=lambda _: [entry]), []

    @contextmanager
    def careless_ray(*_):
        with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)):
            stack.callback(stopped.append, True)
            yield SimpleNamespace(processes=lambda: [head])

    monkeypatch.setattr(private_ray, "_lean_ray", careless_ray)
    refusal = pytest.raises(RondelError, match=r"listens on 0\.0\.0\.0 port 6379, where")
    with refusal, private_ray.private_ray(1, [], False):
        pytest.fail("it must not be used")
    assert stopped


def test_an_untested_ray_that_was_imported_without_a_token_mode_is_refused_with_the_cure(
    monkeypatch,
):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace())
    monkeypatch.setenv(private_ray.MANY_NODES, "0")
    monkeypatch.delenv("RAY_AUTH_MODE", raising=False)
    with pytest.raises(RondelError, match="=0 and RAY_AUTH_MODE=token before"):
        private_ray.import_for_loopback.__wrapped__()
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    private_ray.import_for_loopback.__wrapped__()

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from rondel.cluster.nursery import nursery
from tests.support import alive, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")

SCRIPT = """
import json, os, sys, time
facts = [os.getpid(), "wave" in sys.modules, sys.argv[1:], os.environ["MARK"]]
with open("facts.part", "w") as file:
    json.dump(facts, file)
os.rename("facts.part", "facts.json")
time.sleep(100)
"""


@contextmanager
def called(forking):
    """The caller, the process that runs its script, and what that script saw."""
    Path("script.py").write_text(SCRIPT)
    command = [sys.executable, *forking, "script.py", "two words", "é\n"]
    with subprocess.Popen(command, env=os.environ | {"MARK": "the caller's"}) as caller:
        try:
            wait_for(Path("facts.json").exists)
            pid, *seen = json.loads(Path("facts.json").read_text())
            Path("facts.json").unlink()
            yield caller, psutil.Process(pid), seen
        finally:
            caller.kill()


def test_a_script_starts_with_the_imports_done_and_shares_its_callers_fate():
    with nursery(["wave"], {"MARK": "the nursery's"}) as forking:
        with called(forking) as (caller, fork, seen):
            assert seen == [True, ["two words", "é\n"], "the caller's"]
            assert os.getpgid(fork.pid) == fork.pid != caller.pid
        wait_for(lambda: not alive(fork))
        with called(forking) as (caller, fork, _):
            fork.kill()
            caller.wait(30)


def test_a_script_still_runs_if_the_nursery_has_died():
    with nursery(["no_such_module"], {}) as forking, called(forking) as (caller, process, seen):
        assert process.pid == caller.pid
        assert seen == [False, ["two words", "é\n"], "the caller's"]

"""Runs one system once, in a process of its own, and measures it from outside.

`python -m` on this module is that process.
"""

import contextlib
import importlib
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from rondel.algos.core.errors import RondelError

MEMORY_SECONDS = 2.0
GRACE_SECONDS = 120  # beyond its training time, after which a run counts as hung


def measure_run(system: str, folder: Path, **entry: Any) -> dict[str, Any]:
    """Calls `play(folder, launched, **entry)` of the module `system`, and adds the peak memory.

    It returns `curve`, a list of [seconds from launch, env steps, greedy return], `solved`, the
    point of it at which the goal was surely reached or None, `first_update` in seconds from
    launch, and the totals `env_steps`, `updates` and `train_seconds`.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    output, result = folder.with_suffix(".log"), folder.with_suffix(".json")
    order = json.dumps([system, str(folder), time.time(), entry])
    peak, deadline = 0, time.monotonic() + 2 * entry["seconds"] + GRACE_SECONDS
    with output.open("w") as file:
        command = [sys.executable, "-m", __name__, order]
        with psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT) as process:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    process.kill()
                began = time.process_time()
                peak = max(peak, _memory(process))
                pause = max(MEMORY_SECONDS, 100 * (time.process_time() - began))  # 1% of a core
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(pause)
    if not result.exists():
        raise RondelError(f"a benchmark run failed; see {output}")
    return {**json.loads(result.read_bytes()), "peak_memory": peak}


def _memory(root: psutil.Process) -> int:
    """Of a process and its descendants, with shared pages counted once where the system can."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total


if __name__ == "__main__":
    _system, _folder, _launched, _entry = json.loads(sys.argv[1])
    _play = importlib.import_module(f"{__package__}.systems.{_system}").play
    _result = _play(Path(_folder), _launched, **_entry)
    Path(_folder).with_suffix(".json").write_text(json.dumps(_result))

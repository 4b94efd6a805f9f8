"""Faults under submitted jobs: killed processes and nodes, partitions, and errors in an env.

It needs root.
"""

import argparse
import os
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path

from rondel.scripts.benchmarks.suite import spread
from rondel.scripts.ui.formatting import table
from tests import hosts
from tests.drills import journal
from tests.support import HERE, RONDEL, rondel, summary, titled, wait_for

MIX = ["server"] * 4 + ["worker", "merger", "env"] * 2 + ["node", "partition"]
WORKER_TIMEOUT, PARTITION_SECONDS, WINDOW_SECONDS = 10, 13, 3
RECOVERED = 0.6  # of the first throughput; the hosts share their cores with restarting processes


class Drill:
    def __init__(self, network, name, *arguments, share=0):
        """After each fault, throughput must pass this `share` of the first."""
        self.network, self.name, self.workers = network, name, 2 * network.cpus
        self.path = network.head.path(f"/tmp/home/rondel/{name}/audit.jsonl")
        self.submit = ["submit", "--address", hosts.DASHBOARD]
        job = [
            *arguments,
            "--out",
            name,
            "--workers",
            str(self.workers),
            "--audit",
            "--seconds",
            "3600",
        ]
        job += ["--worker-timeout", str(WORKER_TIMEOUT)]
        laptop = network.on_laptop(PYTHONPATH=str(HERE / "modules"))
        self.log = Path(f"{name}.log")
        with self.log.open("w") as log:
            self.submitter = subprocess.Popen(
                [*laptop["prefix"], *RONDEL, *self.submit, "--out", name, "--", "train", *job],
                env=laptop["env"],
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        self._wait_for_all_workers(0)
        self.bar = share * self._throughput()

    def strike(self, kind, rng):
        """Returns the seconds until all workers' gradients are applied again."""
        nodes = self.network.nodes
        index, began = rng.randrange(len(nodes)), time.time()
        if kind == "server":
            (victim,) = titled(self.network.head.processes(), "Server")
            victim.kill()
        elif kind in ("worker", "merger"):
            workers = titled(nodes[index].processes(), "Worker")
            next(worker for worker in workers if merges(worker) == (kind == "merger")).kill()
        elif kind == "env":
            shown = self.log.read_text().count("raised ValueError: the drill")
            nodes[index].path("/tmp/raise").touch()
            wait_for(lambda: self.log.read_text().count("raised ValueError: the drill") > shown)
        elif kind == "node":
            nodes[index].destroy()
            nodes[index] = self.network.add_node()
        else:
            nodes[index].cut_off()
            time.sleep(PARTITION_SECONDS)
            assert self._since(time.time() - 2), "training stopped while one node was cut off"
            nodes[index].heal()
        recovered = self._wait_for_all_workers(time.time() + 0.5)
        wait_for(lambda: self._throughput() > self.bar)
        time.sleep(rng.uniform(2, 3))
        return recovered - began

    def finish(self):
        """Stop the job, and return what `journal.verify` does."""
        job = re.search(r"Job (\S+)", self.log.read_text())[1]
        rondel(*self.submit, "--stop", job, **self.network.on_laptop())
        assert self.submitter.wait(60) == 143, self.log.read_text()
        assert summary(self.name)["status"] == "interrupted"
        return journal.verify(journal.read(Path(self.name, "audit.jsonl")))

    def solved(self):
        return (summary(self.name).get("best_eval_return") or 0) >= 5900

    def _since(self, moment):
        assert self.submitter.poll() is None, self.log.read_text()
        return journal.read(self.path, moment)

    def _wait_for_all_workers(self, moment):
        def all_():
            firsts = {}
            for entry in self._since(moment):
                for slot, *_ in entry["gradients"]:
                    firsts.setdefault(slot, entry["time"])
            return len(firsts) == self.workers and max(firsts.values())

        return wait_for(all_, 180, pause=1)

    def _throughput(self):
        time.sleep(WINDOW_SECONDS)
        steps = [entry["env_steps"] for entry in self._since(time.time() - WINDOW_SECONDS)]
        return (steps[-1] - steps[0]) / WINDOW_SECONDS if steps else 0


def merges(worker):
    """Whether it has accepted a connection on one of Rondel's sockets."""
    own = {os.readlink(link) for link in Path(f"/proc/{worker.pid}/fd").iterdir() if link.exists()}
    rows = map(str.split, Path(f"/proc/{worker.pid}/net/unix").read_text().splitlines())
    accepted = [row[6] for row in rows if row[-1].startswith("@rondel-") and row[5] == "03"]
    return any(f"socket:[{inode}]" in own for inode in accepted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sabotage", action="store_true", help="restart from fresh weights")
    arguments = parser.parse_args()
    assert not hosts.unavailable(), hosts.unavailable()
    os.chdir(tempfile.mkdtemp(prefix="rondel-drill-"))
    print(f"working in {os.getcwd()}")
    rng, faults, losses = random.Random(arguments.seed), [], []
    env = f"{'amnesia' if arguments.sabotage else 'fragile'}:CircularPong-v0"
    with hosts.Network(cpus=2) as network:
        for algorithm in ("a3c", "dqn"):
            job = algorithm, "--env", env, "--seed", str(arguments.seed)
            drill = Drill(network, algorithm, *job, share=RECOVERED)
            for number, kind in enumerate(rng.sample(MIX, len(MIX)), 1):
                if number == len(MIX) - 3:
                    wait_for(drill.solved, 600)
                solved = drill.solved()
                faults.append((kind, solved, seconds := drill.strike(kind, rng)))
                print(f"{algorithm} {kind}: back in {seconds:.1f} s, solved: {solved}", flush=True)
                journal.verify(journal.read(drill.path))
            losses += drill.finish()
            assert any(entry["merged"] for entry in journal.read(drill.path)), "nothing was merged"
    assert len(losses) == sum(kind == "server" for kind, _, _ in faults)
    assert {solved for _, solved, _ in faults} == {False, True}
    rows = [
        {
            "fault": kind,
            "before solved": str(sum(f[:2] == (kind, False) for f in faults)),
            "after": str(sum(f[:2] == (kind, True) for f in faults)),
            "seconds to recover": spread(f[2] for f in faults if f[0] == kind),
        }
        for kind in dict.fromkeys(MIX)
    ]
    print(table(rows), f"Seconds of work lost with a server: {spread(losses)}", sep="\n")


if __name__ == "__main__":
    main()

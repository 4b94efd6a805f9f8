"""A real Ray cluster on one machine: each host has its own network, processes and /tmp.

The hosts share a private bridge with no route out. The cluster's nodes cannot see the checkout.
"""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support import ROOT, wait_for

HEAD = "10.77.0.1"
DASHBOARD = f"http://{HEAD}:8265"
ISOLATE = """
exec 9<{venv}
mount -t tmpfs none {root}; mount -t tmpfs none /tmp
mkdir -p {venv}; mount --no-canonicalize --bind /proc/self/fd/9 {venv}
mkdir /tmp/home; echo '{{}}' >/tmp/home/ray_bootstrap_config.yaml
""".format(venv=shlex.quote(sys.prefix), root=shlex.quote(str(ROOT)))
CUT = """table inet cut {
    chain arriving { type filter hook input priority 0; iifname "eth0" drop; }
    chain leaving { type filter hook output priority 0; oifname "eth0" drop; }
}"""


def unavailable():
    """Why hosts cannot be made here, or None."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    if missing := [tool for tool in ("unshare", "nsenter", "ip", "nft") if not shutil.which(tool)]:
        return f"needs {', '.join(missing)}"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "this machine does not allow new namespaces"
    return None


class Host:
    """Lives as long as its first process, which ends when this one closes its input."""

    def __init__(self, environ, setup=""):
        script = f"set -e\n{setup}\nip link set lo up; echo; cat"
        namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", f"{script}; true"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
        )
        assert self._holder.stdout.readline(), self._holder.stderr.read()
        (self.init,) = psutil.Process(self._holder.pid).children()
        self.environ = environ
        self.ip = None

    @property
    def enter(self):
        return ["nsenter", "-t", str(self.init.pid), "--net", "--mount", "--pid"]

    def run(self, *command, **options):
        done = subprocess.run(
            [*self.enter, *command], env=self.environ, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def path(self, inside):
        return Path(f"/proc/{self.init.pid}/root{inside}")

    def processes(self):
        return self.init.children(recursive=True)

    def cut_off(self):
        self.run("nft", "-f", "-", input=CUT)

    def heal(self):
        self.run("nft", "delete", "table", "inet", "cut")

    def destroy(self):
        """As if the power failed."""
        if self._holder.returncode is None:
            self.init.kill()
            self._holder.communicate()


class Network:
    """A head with no CPUs for workers, two nodes with `cpus` each, and the submitter."""

    def __init__(self, cpus=1):
        self.cpus = cpus
        self.environ = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": "/tmp/home",
            "RAY_worker_niceness": "0",  # or any other test that runs would starve the cluster
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        }
        self._hosts = [Host(self.environ)]
        self._on_switch("link add bridge0 type bridge", "link set bridge0 up")
        self.nodes = []

    def __enter__(self):
        try:
            self.head = self._add_host(ISOLATE)
            self._start_ray(self.head, "--head", "--num-cpus=0", f"--dashboard-host={HEAD}")
            self.laptop = self._add_host("")
            self.nodes = [self.add_node(), self.add_node()]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for host in reversed(self._hosts):
            host.destroy()

    def add_node(self, cpus=None):
        node = self._add_host(ISOLATE)
        self._start_ray(node, f"--address={HEAD}:6379", f"--num-cpus={cpus or self.cpus}")
        return node

    def on_laptop(self, **environ):
        """Options for running a command on the laptop, in the current folder."""
        prefix = ["nsenter", "-t", str(self.laptop.init.pid), "--net"]
        return {"prefix": prefix, "env": self.environ | {"HOME": os.getcwd()} | environ}

    def _start_ray(self, host, *options):
        common = [f"--node-ip-address={host.ip}", "--object-store-memory=200000000"]
        host.run("sh", "-c", f"ray start {shlex.join([*options, *common])} >/tmp/start.log 2>&1")
        wait_for(lambda: any(process.name() == "raylet" for process in host.processes()))

    def _add_host(self, setup):
        host, number = Host(self.environ, setup), len(self._hosts)
        self._hosts.append(host)
        host.ip = f"10.77.0.{number}"
        self._on_switch(
            f"link add port{number} type veth peer name eth0 netns {host.init.pid}",
            f"link set port{number} master bridge0 up",
        )
        host.run("sh", "-c", f"ip address add {host.ip}/24 dev eth0 && ip link set eth0 up")
        return host

    def _on_switch(self, *commands):
        enter = ["nsenter", "-t", str(self._hosts[0].init.pid), "--net"]
        subprocess.run(
            [*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True
        )

"""Runs a command as a Ray job, and follows it through the dashboard port alone."""

import logging
import secrets
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus

from rondel.algos.core.errors import RondelError
from rondel.cluster.engines.failures import missing_module
from rondel.cluster.runtime.dashboard import Dashboard, NotFound
from rondel.cluster.runtime.publishing import published_name
from rondel.cluster.runtime.shipping import stage
from rondel.cluster.storage.atomic import write_atomically
from rondel.cluster.storage.folder import JOB, RunFolder
from rondel.cluster.storage.mirror import Download

log = logging.getLogger("rondel")

LAST_LINES = 20  # of a failed job's output, in which to look for the cause
POLL_SECONDS = 1.0
PATIENCE_SECONDS = 120  # for a dashboard that stops answering
TIME_TO_SAVE = {"RAY_JOB_STOP_WAIT_TIME_S": "60"}  # by default Ray kills a job 3 s after `stop`
TOKEN_ADVICE = (
    "the cluster asks for a token, and ours is missing or wrong. Set RAY_AUTH_TOKEN to what "
    "`ray get-auth-token` prints on the head, and leave RAY_AUTH_MODE unset"
)


class Cluster:
    """Submits, follows and stops jobs on the cluster whose dashboard is at `address`."""

    def __init__(self, address: str) -> None:
        self._dashboard = Dashboard(address)
        self.address = self._dashboard.address
        with self._explained():
            self._client = self._dashboard.connect()

    def submit(
        self, arguments: Sequence[str], include: Sequence[Path], files: Mapping[str, str | bytes]
    ) -> str:
        """Run `rondel ARGUMENTS` with our code, `include` and `files`. Returns the job's id."""
        with tempfile.TemporaryDirectory() as staging, self._explained():
            self._dashboard.check_versions()
            stage(Path(staging), include)
            for name, content in files.items():
                data = content.encode() if isinstance(content, str) else content
                write_atomically(Path(staging, name), data)
            return self._client.submit_job(
                entrypoint=shlex.join(["exec", "python", "-m", "rondel", *arguments]),
                submission_id=f"rondel-{secrets.token_hex(4)}",
                runtime_env={"working_dir": staging, "env_vars": TIME_TO_SAVE},
            )

    def stop(self, job: str) -> None:
        self.details(job)
        with self._explained():
            self._client.stop_job(job)

    def details(self, job: str) -> JobDetails:
        with self._explained():
            try:
                return self._details(job)
            except NotFound:
                raise RondelError(f"the cluster knows no job {job}") from None

    def follow(self, job: str, folder: Path) -> int:
        """Print the job's output and mirror its run until it ends. Returns its exit status."""
        details, output = self.details(job), ""

        def fetch(name: str) -> bytes:
            path = f"{published_name(job)}/{name}"
            content = self._dashboard.get(
                "/api/v0/logs/file", node_id=details.driver_node_id, filename=path, lines="-1"
            )
            if not content:  # which is how the dashboard answers for a missing file
                raise FileNotFoundError(path)
            return content

        mirror, answered = Download(folder, fetch), time.monotonic()
        while True:
            try:
                details = self._details(job)
                logs = self._dashboard.json(f"/api/jobs/{quote(job)}/logs")["logs"]
                shown, output = len(output), logs
                sys.stdout.write(output[shown:])
                sys.stdout.flush()
                if details.driver_node_id:
                    with suppress(FileNotFoundError):  # nothing is published yet
                        mirror.sync()
                if details.status.is_terminal():
                    return _exit_status(details, output)
                answered = time.monotonic()
            except AuthenticationError:
                raise RondelError(TOKEN_ADVICE) from None
            except requests.RequestException as error:
                if time.monotonic() - answered > PATIENCE_SECONDS:
                    raise RondelError(
                        f"lost touch with {self.address} ({error}); try --attach {job} later"
                    ) from None
            time.sleep(POLL_SECONDS)

    def _details(self, job: str) -> JobDetails:
        return JobDetails(**self._dashboard.json(f"/api/jobs/{quote(job)}"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the errors of Ray's client and of the network into advice."""
        try:
            yield
        except AuthenticationError:
            raise RondelError(TOKEN_ADVICE) from None
        except (requests.RequestException, ConnectionError):
            raise RondelError(
                f"cannot reach a Ray dashboard at {self.address}. Check that the head runs, and "
                "that its dashboard port (8265 unless changed) is open to you or forwarded"
            ) from None
        except RuntimeError as error:
            raise RondelError(f"the cluster refused: {error}") from None


@contextmanager
def mirror_folder(path: Path, may_exist: bool) -> Iterator[Path]:
    """Lock `path` for a job's mirror. Yields the file in which to record the job's id."""
    folder, marker = RunFolder(path), path / JOB
    if not (folder.is_free() or (may_exist and marker.exists())):
        raise RondelError(
            f"{path} is not empty, and is no mirror of this run: choose another --out"
        )
    path.mkdir(parents=True, exist_ok=True)
    with folder.locked():
        if folder.is_free():
            folder.clear()
        yield marker


def _exit_status(details: JobDetails, output: str) -> int:
    if details.status is JobStatus.SUCCEEDED:
        return 0
    if details.status is JobStatus.STOPPED:
        return 143
    if advice := missing_module("\n".join(output.splitlines()[-LAST_LINES:])):
        log.warning(advice)
    elif details.driver_exit_code is None:
        log.warning(f"the job failed: {details.message}")
    code = details.driver_exit_code or 1
    return code if code > 0 else 128 - code

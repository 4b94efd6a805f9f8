"""Lets a job's submitter read its run through the dashboard port.

The dashboard serves files from Ray's log folder to holders of the cluster's token, so a job
keeps a copy of its run there.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rondel.cluster.storage.locations import OpenRun, is_uri, job_id
from rondel.cluster.storage.mirror import Destination, Upload, repeating

from .ray_queries import logs_folder
from .session import ray_session

PUBLISH_SECONDS = 1.0


def published_name(job: str) -> str:
    """Where the copy of a job's run lies, relative to Ray's log folder."""
    return f"rondel/{job}"


@contextmanager
def published(run: OpenRun) -> Iterator[None]:
    """In a Ray job, keep a copy of the run in Ray's log folder, if anyone may need it there."""
    job = job_id()
    if not job or (is_uri(run.location) and not job.startswith("rondel-")):
        yield
        return
    from pyarrow.fs import LocalFileSystem

    with ray_session(None, 0, 0):  # even a job that trains without Ray must ask where the logs are
        copy = Destination(LocalFileSystem(), f"{logs_folder()}/{published_name(job)}")
        with repeating(Upload(run.folder.path, copy, manifest=True).sync, PUBLISH_SECONDS):
            yield

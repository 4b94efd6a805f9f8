"""Lets a job's submitter read its run through the dashboard port.

The dashboard serves files from Ray's log folder to holders of the cluster's token, so a job
keeps a copy of its run there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .mirror import Upload, repeating
from .places import job_id


def published_name(job: str) -> str:
    """Relative to Ray's log folder."""
    return f"rondel/{job}"


@contextmanager
def published(folder: Path) -> Iterator[None]:
    """Does nothing outside a Ray job."""
    if not (job := job_id()):
        yield
        return
    import ray
    from pyarrow.fs import LocalFileSystem

    node = ray._private.worker.global_worker.node
    if node is None:  # a job that runs without Ray
        yield
        return
    root = Path(node.get_logs_dir_path(), published_name(job))
    with repeating(Upload(folder, LocalFileSystem(), str(root)).sync):
        yield

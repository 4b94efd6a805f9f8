"""Process-wide state that training depends on."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from .job import GLOBALS, Job


def prepare_process(job: Job, life: int) -> None:
    """Use one core, and seed the global generators, which some envs draw from."""
    threadpool_limits(1)
    seed = int(job.seeds(GLOBALS, life).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    # A process that has not needed torch so far is not made to import it.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(seed)


@contextmanager
def process_restored() -> Iterator[None]:
    """Undoes `prepare_process` on the way out, in a process that is the user's."""
    import torch

    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits())
        yield

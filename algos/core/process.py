"""Process-wide state that training depends on."""

import random
import sys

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

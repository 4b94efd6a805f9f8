"""Process-wide state that training depends on."""

import random

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from .job import GLOBALS, Job


def prepare_process(job: Job, life: int) -> None:
    """Use one core, and seed the global generators, which some envs draw from."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    seed = int(job.seeds(GLOBALS, life).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)

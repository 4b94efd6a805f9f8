import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from rondel.cluster.storage import locations
from tests.support import rondel

CALLER = """
from helper import number
from rondel.algos.core.compiling import compiled

@compiled()
def call():
    return number()

print(call(), call.stats.cache_hits.total())
"""


def result_and_cache_hits(number):
    Path("helper.py").write_text(f"import numba\nnumber = numba.njit(lambda: {number})")
    return subprocess.check_output([sys.executable, "-B", "caller.py"], text=True).split()


def test_compiled_code_is_cached_until_a_file_that_it_calls_is_edited():
    Path("caller.py").write_text(CALLER)
    assert [*map(result_and_cache_hits, (1, 1, 2))] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_a_seeded_run_that_compiles_equals_one_that_uses_the_cache():
    environ = os.environ | {"NUMBA_CACHE_DIR": os.path.abspath("cache")}
    for out in "first", "second":
        options = ["--env", "CartPole-v1", "--seed", 0, "--steps", 3000, "--eval-episodes", 1]
        rondel("train", *options, "--no-ray", "--out", out, env=environ)
    np.testing.assert_equal(locations.load("first").state, locations.load("second").state)

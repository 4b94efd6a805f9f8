import subprocess
import sys
from pathlib import Path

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

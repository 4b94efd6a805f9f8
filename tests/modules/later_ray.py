"""A run that imports this takes its Ray for a version on which no private part is tested."""

import sys

import probes  # noqa: F401 (it registers the envs)
from packaging.specifiers import SpecifierSet

from rondel.cluster.runtime import ray_queries

ray_queries.TESTED = SpecifierSet("<1")
sys.modules["rondel.cluster.runtime.ray_internals"] = None

"""The learners. Every module directly in this package is one algorithm, found by its file name.

Importing them does not import torch: they use tensors only through their methods.
"""

import importlib
import pkgutil

from .core.algorithm import Algorithm


def algorithms() -> dict[str, type[Algorithm]]:
    """Each algorithm's settings class, by the name that users type."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]
    return {
        name.replace("_", "-"): importlib.import_module(f"{__name__}.{name}").ALGORITHM
        for name in names
    }

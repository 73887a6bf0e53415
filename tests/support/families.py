"""Finds each family's tests/<family>/cases.py, and gathers what they list.

A cases.py may define these names. Each is optional.

TEMPLATES       {(file, kernel): {template parameter: values}}, which NVRTC compiles pairwise.
                Parameters that are joined by a space take their values together. None in place
                of the parameters means that a test in the family's folder compiles the kernel.
WORKLOAD        `Case`s that take every kernel down each of its paths on an H100.
USUAL           Those of the workload that are small and force no plan. They also run as sm_75.
HOPPER          Those of the workload that force sm_90a kernels, which are slow to sanitize.
OLDER           {architecture: more cases to run while the GPU poses as that one}.
DRAWS           {name: function from `Draws` to a random `Case`}, planned for every card.
CHANGING        {name: function from (n, c, h, w) to a `Case`}, called with ever new shapes.
DIFFERENTIABLE  (function name, float64 NumPy arguments) of functions that have a `_backward`.
OTHER_CALLS     The same for other public functions, and other ways to call a `_backward`.
UNBATCHED       The same for calls without a batch axis.
"""

from importlib import import_module
from pathlib import Path

MODULES = [
    import_module(f"tests.{path.parent.name}.cases")
    for path in sorted(Path(__file__).parents[1].glob("*/cases.py"))
]


def listed(name):
    """The families' lists of that name, end to end."""
    return [item for module in MODULES for item in getattr(module, name, ())]


def items(name):
    """The items of the families' dicts of that name."""
    return [item for module in MODULES for item in getattr(module, name, {}).items()]


def merged(name):
    """The families' dicts of that name as one."""
    result = dict(items(name))
    assert len(result) == len(items(name)), f"two families use one key in {name}"
    return result

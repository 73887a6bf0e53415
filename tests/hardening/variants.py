"""Watching which values the kernels' templates are given."""

from collections import defaultdict
from contextlib import contextmanager
from inspect import signature
from unittest.mock import patch

from cupy_kernels._runtime.kernel import Kernel
from cupy_kernels._runtime.signature import Instance
from tests.hardening.caches import clear_bounded_caches


def _arguments(owner, template):
    for name, value in template.items():
        if isinstance(value, Instance):
            yield (owner, name), type(value).__name__
            yield from _arguments(type(value).__name__, vars(value))
        else:
            yield (owner, name), value


@contextmanager
def template_values():
    """A set for each (kernel or class template, parameter)."""
    values, create = defaultdict(set), Kernel.__init__
    settings = signature(create).parameters

    def watch(self, file, name, *bounds, **keywords):
        create(self, file, name, *bounds, **keywords)
        template = {key: value for key, value in keywords.items() if key not in settings}
        values[name, "file"].add(file)
        for key, value in _arguments(name, template):
            values[key].add(value)
        if "kMode" in template:
            values[type(template["Map"]).__name__, "kMode"].add(template["kMode"])

    clear_bounded_caches()
    with patch.object(Kernel, "__init__", watch):
        yield values

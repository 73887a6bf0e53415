"""The supported cards, and making a GPU pass for an older one."""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from cupy_kernels._runtime import device, replay


class Card(NamedTuple):
    sm_count: int
    sm_kibibytes: int
    sm_threads: int
    cache_mebibytes: int


# A T4, an A100, an A10, an L40S, an H100, a B200 and an RTX 5090.
CARDS = {
    75: Card(40, 64, 1024, 4),
    80: Card(108, 164, 2048, 40),
    86: Card(72, 100, 1536, 6),
    89: Card(142, 100, 1536, 96),
    90: Card(132, 228, 2048, 50),
    100: Card(148, 228, 2048, 126),
    120: Card(170, 100, 1536, 96),
}


def properties(arch):
    card = CARDS[arch]
    return {
        "name": f"sm_{arch}".encode(),
        "major": arch // 10,
        "minor": arch % 10,
        "sharedMemPerBlockOptin": (card.sm_kibibytes - (arch >= 80)) * 2**10,
        "sharedMemPerMultiprocessor": card.sm_kibibytes * 2**10,
        "maxThreadsPerMultiProcessor": card.sm_threads,
        "multiProcessorCount": card.sm_count,
        "l2CacheSize": card.cache_mebibytes * 2**20,
    }


def card_of(arch):
    """A Device for planners, which can launch nothing."""
    return device.Device.of(None, 0, properties(arch))


def _forget_the_device():
    device._described.cache_clear()
    device._device.cache_clear()
    replay.forget()


@contextmanager
def posing_as(arch, cupy):
    """Plans are made for that card, and kernels compiled to its PTX, which a later GPU runs too."""
    runtime = cupy.cuda.runtime
    facts = runtime.getDeviceProperties(runtime.getDevice()) | properties(arch)
    target, options = (f"-arch=compute_{arch}", "ptx"), (f"-DCK_POSING_AS={arch}",)
    compile_module = cupy.RawModule

    def module(**arguments):
        # In memory, CuPy tells modules apart by their options, and not by their target.
        return compile_module(**arguments | {"options": (*arguments["options"], *options)})

    with ExitStack() as stack:
        for owner, name, stand_in in [
            (runtime, "getDeviceProperties", lambda index: facts),
            (cupy.cuda.compiler, "_get_arch_for_options_for_nvrtc", lambda arch=None: target),
            (cupy, "RawModule", module),
        ]:
            stack.enter_context(patch.object(owner, name, stand_in))
        stack.callback(_forget_the_device)
        _forget_the_device()
        yield

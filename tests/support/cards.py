"""Making a GPU pass for an older one."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from cupy_kernels._runtime import device, replay

# Shared bytes for a block, and multiprocessors: a T4, an A100, an A10 and an H100.
CARDS = {75: (65536, 40), 80: (166912, 108), 86: (101376, 72), 90: (232448, 132)}
CACHE_MEBIBYTES = {75: 4, 80: 40, 86: 6, 90: 50}


def properties(arch):
    shared_bytes, multiprocessors = CARDS[arch]
    return {
        "major": arch // 10,
        "minor": arch % 10,
        "sharedMemPerBlockOptin": shared_bytes,
        "multiProcessorCount": multiprocessors,
        "l2CacheSize": CACHE_MEBIBYTES[arch] * 2**20,
    }


def _forget_the_device():
    device._described.cache_clear()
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

"""The program that compute-sanitizer is given: `python -m tests.hardening.sanitized 0 12`.

Its arguments are the number of a share of the workload, and how many shares there are.
"""

import sys

from tests.hardening.workload import WORKLOAD
from tests.support.backends import DeviceBackend, real_cupy


def _on_the_host(a, b, out):
    """cuBLAS is slow to instrument, and the tools cannot follow all of its kernels."""
    out[...] = real_cupy().asarray((a.get().astype(float) @ b.get()).astype(out.dtype))


def main(backend, share, shares):
    # A pool would hide an access past the end of an array inside its own larger blocks.
    backend.cupy.cuda.set_allocator(None)
    backend.cupy.matmul = _on_the_host
    for case in WORKLOAD[share::shares]:
        print(case, flush=True)
        case.check(backend)
    print("all results are right")


if __name__ == "__main__":
    main(DeviceBackend("gpu", real_cupy()), *map(int, sys.argv[1:]))

"""A check that work goes to the current stream, and never waits for it."""

_SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""


def delayed_stream(cupy, work):
    """Call `work` on a stream that is busy for about a second, and return its finished result.

    `work` must first copy its inputs. A launch on any other stream then runs before the copies,
    and reads memory that holds nothing yet.
    """
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        # Compiling and allocating may wait for the device, so do both beforehand.
        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            work()
            _poison(cupy, pool)
            cupy.RawKernel(_SPIN, "spin")((1,), (1,), (2 * 10**9,))
            spun = stream.record()
            result = work()
        assert not spun.done, "the call waited for the stream"
        stream.synchronize()
    return result


def _poison(cupy, pool):
    """Overwrite the pool's free memory, which still holds the right answers."""
    blocks = []
    while pool.free_bytes():
        blocks.append(cupy.full(512, 0xFF, "uint8"))

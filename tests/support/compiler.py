"""NVRTC, without CuPy or a GPU."""

from cupy_kernels._runtime.compiler import MINIMAL
from cupy_kernels._runtime.kernel import COMPILE_OPTIONS
from cupy_kernels._runtime.sources import load_source


def compiler_log(nvrtc, code, options):
    """The errors and warnings, with the options that CuPy and the runtime add."""
    options = [option.encode() for option in {*options, "-ftz=true", MINIMAL}]
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    return log.decode().strip("\0 \n") or (str(status) if int(status) else "")


def assert_compiles(nvrtc, file, kernels, *more_options):
    code = load_source(file) + "".join(k.entry_point(f"k{i}") for i, k in enumerate(kernels))
    assert compiler_log(nvrtc, code, (*COMPILE_OPTIONS, *more_options)) == ""

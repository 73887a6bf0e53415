"""NVRTC, without CuPy or a GPU."""


def compiler_log(nvrtc, code, options):
    """The errors and warnings, with the option that CuPy adds."""
    options = [option.encode() for option in (*options, "-ftz=true")]
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    return log.decode().strip("\0 \n") or (str(status) if int(status) else "")

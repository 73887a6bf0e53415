"""Compiles C++ into shared libraries with g++, and keeps them in the user's cache folder."""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.emulator.arrays import Fault

HERE = Path(__file__).parent
CACHE_BYTES = 2**29

_COMMAND = (
    *("g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-strict-aliasing", "-fno-gnu-unique"),
    *("-ffp-contract=off", "-fvisibility-inlines-hidden", "-fno-exceptions"),
    # A misaligned access faults on a GPU.
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"),
)
# The fibers switch stacks, which control-flow protection forbids.
FOR_SCHEDULER = ("-O3", "-fcf-protection=none")
# Most kernels take longer to compile than to run, and these passes cost more than they gain.
_SKIPPED_PASSES = """cprop-registers dse forward-propagate if-conversion if-conversion2 ipa-modref
ivopts move-loop-invariants shrink-wrap thread-jumps tree-bit-ccp tree-dominator-opts tree-dse
tree-pta tree-reassoc tree-sink tree-slsr""".split()
FOR_KERNELS = (
    *("-O1", "-fno-asynchronous-unwind-tables", *(f"-fno-{name}" for name in _SKIPPED_PASSES)),
    # Reading the standard libraries' symbols would take a third of the time. A kernel finds
    # those that it needs when it is loaded, among the scheduler's.
    *("-nostdlib", "-lgcc"),
)

_STRING_OR_REMARK = re.compile(r'("(?:\\.|[^"\\\n])*")|//.*|#line .*')


def cache_folder():
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "cupy_kernels", "emulator")


def without_remarks(code):
    """Without comments, #line directives, indentation and blank lines.

    The other lines stay apart, since the scheduler tells barriers apart by their line numbers.
    """
    lines = _STRING_OR_REMARK.sub(lambda match: match[1] or "", code).splitlines()
    return "\n".join(filter(None, map(str.strip, lines)))


@cache
def _toolchain():
    """What decides a library's contents, besides its code and options."""
    facts = [subprocess.check_output(["g++", o], text=True) for o in ("--version", "-dumpmachine")]
    headers = [without_remarks(path.read_text()) for path in sorted(HERE.glob("*.h"))]
    return hashlib.sha256("\n".join([*facts, *_COMMAND, *headers]).encode()).hexdigest()


def trim(folder, most_bytes):
    """Deletes the least recently used files, down to that size."""
    files = []
    for path in folder.iterdir():
        # Another process may be trimming too.
        with suppress(FileNotFoundError):
            files.append((path.stat(), path))
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        most_bytes -= status.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)


@cache
def _prepare(folder):
    folder.mkdir(parents=True, exist_ok=True)
    trim(folder, CACHE_BYTES)


def _compile(code, options, output):
    command = [*_COMMAND, f"-I{HERE}", "-xc++", "-", "-o", output, *options]
    return subprocess.run(command, input=code, text=True, capture_output=True)


def load(code, options, mode=ctypes.DEFAULT_MODE):
    """Any number of threads and processes may call this at once."""
    bare = without_remarks(code)
    key = hashlib.sha256("\n".join((_toolchain(), *options, bare)).encode()).hexdigest()
    library = cache_folder() / f"{key[:32]}.so"
    try:
        os.utime(library)
    except FileNotFoundError:
        _prepare(library.parent)
        # Nobody must see half a file.
        draft = library.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        if (done := _compile(bare, options, draft)).returncode:
            # The original text gives messages that name the real files and lines.
            raise Fault(_compile(code, options, draft).stderr or done.stderr) from None
        draft.replace(library)
    return ctypes.CDLL(library, mode)

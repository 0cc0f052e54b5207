"""Compiled kernels, kept on disk as object files under a hash of all that went into them.

numba's own cache is a pickle, and would miss an edit to a function that it had inlined.
"""

import ctypes
import hashlib
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from sim2real import storage
from sim2real.errors import StorageError
from sim2real.simulators.compiled.kernel import ARRAYS, INTEGERS

MAX_KERNELS = 500

_LLVM_LOCK = threading.Lock()
_SIGNATURE = ctypes.CFUNCTYPE(
    None, *[ctypes.c_void_p] * len(ARRAYS), *[ctypes.c_int64] * (len(ARRAYS) + len(INTEGERS))
)


def cache_folder() -> Path:
    return Path(os.environ.get("SIM2REAL_CACHE") or platformdirs.user_cache_dir("sim2real"))


@cache
def load_kernel(source: str) -> Callable[..., None]:
    """The kernel as a C function, which releases the interpreter's lock while it runs."""
    from llvmlite import binding as llvm

    with _LLVM_LOCK:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        features = llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_triple(triple).create_target_machine(
            cpu=cpu, features=features, opt=3, jit=True
        )
        tools = [
            Path(__file__).with_name(f).read_text("utf-8") for f in ("intrinsics.py", "build.py")
        ]
        key = storage.digest(
            [source, tools, version("numba"), version("llvmlite"), triple, cpu, features]
        )
        code = _machine_code(source, f"kernel_{key}", machine)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        function: Any = _SIGNATURE(engine.get_function_address(f"kernel_{key}"))
    function.engine = engine  # the code lives as long as its engine
    return function


def _machine_code(source: str, symbol: str, machine: Any) -> bytes:
    """A file starts with the checksum of its rest. A damaged one is built again, never run."""
    file = cache_folder() / f"{symbol}.bin"
    with suppress(OSError):
        data = file.read_bytes()
        if data[:32] == hashlib.sha256(data[32:]).digest():
            return data[32:]

    from sim2real.simulators.compiled.build import build

    code = build(source, symbol, machine)
    try:
        storage.write_bytes(file, hashlib.sha256(code).digest() + code)
    except StorageError:
        warnings.warn(
            f"cannot write to {file.parent}, so every start will compile. "
            "Set SIM2REAL_CACHE to a writable folder.",
            stacklevel=1,
        )
    with suppress(OSError):
        kernels = sorted(file.parent.glob("kernel_*.bin"), key=lambda path: path.stat().st_mtime)
        for old in kernels[:-MAX_KERNELS]:
            old.unlink()
    return code

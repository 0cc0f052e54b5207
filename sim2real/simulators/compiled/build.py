"""From a kernel's source to an object file. Only a cache miss imports this, and with it numba."""

from typing import Any

import numba
from llvmlite import binding as llvm

from sim2real.simulators.compiled import intrinsics
from sim2real.simulators.compiled.kernel import ARRAYS, INTEGERS


def build(source: str, symbol: str, machine: Any) -> bytes:
    """Machine code that exports `symbol` as a C function and needs nothing from numba."""
    namespace = vars(intrinsics).copy()
    exec(compile(source, "<sim2real kernel>", "exec"), namespace)
    pointers = [numba.types.CPointer(numba.float32)] * len(ARRAYS)
    signature = numba.void(*pointers, *[numba.int64] * (len(ARRAYS) + len(INTEGERS)))
    function = numba.cfunc(signature, **intrinsics.FLAGS)(namespace["kernel"])

    # numba's wrapper can report exceptions through its runtime. The kernel raises none, which
    # LLVM sees once all else is private, and so it drops those calls.
    module = llvm.parse_assembly(function.inspect_llvm())
    module.get_function(function.native_name).name = symbol
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))

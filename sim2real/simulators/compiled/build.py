"""From a kernel's LLVM IR to an object file."""

from typing import Any


def build(source: str, machine: Any) -> bytes:
    """No optimising pass runs: folding, merging and hoisting were done while tracing."""
    from llvmlite import binding as llvm

    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return bytes(machine.emit_object(module))

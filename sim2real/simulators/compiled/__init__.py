"""Dynamics, signal path, task and policy, fused into one SIMD kernel.

`kernel` says what a control step does, with `network` for the policy and `equations` or `rigid` for
the dynamics. They write onto a `program`. `schedule` decides where its values are kept, `llvm_ir`
spells it out, `build` and `cache` make and keep the machine code, and `batch` runs that.
"""

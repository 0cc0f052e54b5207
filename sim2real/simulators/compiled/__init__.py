"""Equations, integrator, signal path and policy, fused into one vectorised kernel.

`kernel` says what a control step does, `program` writes that as source, `build` compiles it with
`intrinsics`, `cache` keeps the machine code, and `batch` and `simulator` run it.
"""

"""A compiled kernel, and where it expects its data."""

from typing import Any

from sim2real.env import Env
from sim2real.env.signal_path import Sensor
from sim2real.simulators.compiled import llvm_ir
from sim2real.simulators.compiled.allocation import allocate
from sim2real.simulators.compiled.cache import load_kernel
from sim2real.simulators.compiled.host import host
from sim2real.simulators.compiled.program import WORK
from sim2real.simulators.compiled.writer import ARRAYS, INTEGERS, Driver, KernelWriter

INTERLEAVED = {700: 4, 3000: 2}
"""The registers that a vector spans, in a program of at most so many statements.

A short program is a few long chains of dependent operations. Several copies fill the gaps.
"""


class Kernel:
    """The machine code of an env's control step. It depends on a policy's shape, not its weights.

    Attributes:
        lanes: The simulations in a block, which are stepped together.
        source: The LLVM IR.
        function: The compiled `kernel(table, scratch)`, as `llvm_ir.module` describes it.
        slots: The row of each key in a block's work array.
        scratch_rows: The rows of a thread's scratch array.
        channels: The names in each row of a trace.
        columns: The columns of a domain array that it reads.
        entries: The (field, index) of each entry of a MuJoCo model that it reads.
        constant_rows: The rows of the work array for the `columns`, and then for the `entries`.
        noise_columns: The columns of a domain array that hold a deviation of noise.
        delay_columns: Those that hold a sensor's delay.
    """

    def __init__(self, env: Env, driver: Driver) -> None:
        writer = KernelWriter(env, driver)
        plan = allocate(writer.write())
        copies = next((n for most, n in INTERLEAVED.items() if plan.size <= most), 1)
        self.env, self.lanes, self.channels = env, copies * host().width, tuple(writer.channels)
        self.source = llvm_ir.module(plan, self.lanes, ARRAYS, INTEGERS)
        self.function = load_kernel(self.source)
        self.slots, self.scratch_rows = plan.rows[WORK], plan.scratch_rows

        keys: list[Any] = list(self.slots)
        parameters, model = ([k for k in keys if k[0] == kind] for kind in ("parameter", "model"))
        self.columns = [env.columns[name] for _, name in parameters]
        self.entries = tuple(key[1:] for key in model)
        self.constant_rows = [self.slots[key] for key in (*parameters, *model)]
        self.delay_columns = [env.columns[Sensor.names(name)[-1]] for name in writer.measured]
        noisy = (*writer.command, *writer.measured)
        self.noise_columns = [env.columns[f"{name}_noise"] for name in noisy]

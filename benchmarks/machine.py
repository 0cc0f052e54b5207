"""What the benchmarks share: the command line in a fresh process, and a line about the machine."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from sim2real import open_run
from sim2real.base.threads import available

COMMAND = [sys.executable, "-m", "sim2real"]

BESIDE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared/recordings"
RECORDINGS = Path(os.environ.get("SIM2REAL_RECORDINGS", BESIDE_CHECKOUT))
"""Logs of real robots, which are other people's and not part of this repository."""

ROBOTS = Path(os.environ.get("SIM2REAL_ROBOTS", BESIDE_CHECKOUT.with_name("robots")))
"""Vendors' models, likewise."""


def describe() -> str:
    info, processor = Path("/proc/cpuinfo"), platform.processor()
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return f"{processor}, {available()} cores, Python {platform.python_version()}"


def run(*arguments: str, cache: str | None = None) -> dict[str, Any]:
    """The summary of a command in a new run folder, with its `wall` and `cpu` seconds.

    It also has the peak `memory` in bytes. An inference also gives 100 `samples` of its posterior.
    """
    environment = {**os.environ, **({"SIM2REAL_CACHE": cache} if cache else {})}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [*COMMAND, *arguments, "--out", folder, "--json"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed. Run it by hand to see why.")
        wall = time.perf_counter() - start
        summary = json.loads(output)
        if summary["parameters_kind"] == "posterior":
            summary["samples"] = open_run(folder).posterior().sample(100, 0)
    unit = 1 if sys.platform == "darwin" else 1024
    cpu = usage.ru_utime + usage.ru_stime
    return {**summary, "wall": wall, "cpu": cpu, "memory": usage.ru_maxrss * unit}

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

from sim2real.threads import available

COMMAND = [sys.executable, "-m", "sim2real"]


def describe() -> str:
    info, processor = Path("/proc/cpuinfo"), platform.processor()
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return f"{processor}, {available()} cores, Python {platform.python_version()}"


def run_study(*arguments: str, cache: str | None = None) -> dict[str, Any]:
    """The summary of `furuta/bayrn` in a new folder, with its `wall` time and `memory`."""
    environment = {**os.environ, **({"SIM2REAL_CACHE": cache} if cache else {})}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [*COMMAND, "run", "furuta/bayrn", "--out", folder, "--json", *arguments]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed. Run it by hand to see why.")
        wall = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return {**json.loads(output), "wall": wall, "memory": usage.ru_maxrss * unit}

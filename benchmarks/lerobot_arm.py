"""`arm/npdr` through LeRobot's SO-101 class, against `sim2real serve` with the hidden values.

It needs Python 3.12 and the extra `lerobot`, and runs in real time.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from machine import COMMAND, describe

from sim2real import open_run

MOTORS = {"shoulder": "shoulder_lift", "elbow": "elbow_flex", "wrist": "wrist_flex"}
TARGET = [
    "name=lerobot",
    "lerobot.type=so101_follower",
    "lerobot.port=twin",
    "lerobot.id=benchmark",
    *(f"lerobot.joints.{joint}={motor}" for joint, motor in MOTORS.items()),
]


@contextmanager
def served(study: list[str], lines: list[str]) -> Iterator[None]:
    """Serve the twin. Afterwards, `lines` has what the server said of its clients."""
    command = [*COMMAND, "serve", *study, "--seconds", "3600"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            if not (first := server.stderr.readline()).startswith("Serving"):
                sys.exit(first + server.stderr.read())
            yield
        finally:
            server.send_signal(signal.SIGTERM)
        lines += server.stderr.read().splitlines()


def main(seeds: range) -> None:
    print("seed  successes  return  missed deadlines  seconds  fell  torque at the end")
    for seed in seeds:
        study = ["arm/npdr", "--seed", str(seed), *(f"--set=target.{each}" for each in TARGET)]
        lines: list[str] = []
        with tempfile.TemporaryDirectory() as folder:
            with served(study, lines):
                start = time.perf_counter()
                command = [*COMMAND, "run", *study, "--yes", "--out", folder]
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                seconds = time.perf_counter() - start
                time.sleep(1)  # for the server to notice
            if done.returncode:
                sys.exit(done.stderr)
            run = open_run(folder)
            policy = run.summary["policy"]
            assert policy
            episodes = run.episodes.values()
            missed = sum(each.notes["missed_deadlines"] for each in episodes)
            steps = sum(len(each.columns["time"]) - 1 for each in episodes)
        said = "\n".join(lines)
        print(
            f"{seed:4}  {policy['successes']:6}/10  {policy['mean']:6.1f}  {missed:8} of {steps}"
            f"  {seconds:7.0f}  {'yes' if 'falling' in said else 'no':4}"
            f"  {'off' if 'the torque off' in said else 'on'}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=3)
    options = parser.parse_args()
    print(describe())
    main(range(options.first, options.first + options.count))

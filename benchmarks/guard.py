"""Kill or suspend a study at random moments of a robot's motion, and see what the robot gets.

The robot is a 50 Hz bridge in this process, which stamps every command. One run is resumed after
each signal, and its episodes are compared in the end with the motions that the bridge has seen.
"""

import argparse
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from hardware import served
from machine import describe

from sim2real import Study, open_run
from sim2real.targets import Quanser

ENV = """
from sim2real import Action, Controller, Env, Parameter, State

env = Env(
    parameters=[Parameter("lag", 0.1)],
    states=[State("x")],
    actions=[Action("u", -2, 2, safe=0.0)],
    rate=50,
    steps=50,
    dynamics=lambda s, p: {"x": (s.u - s.x) / p.lag},
    reward=lambda s: s.x,
    controllers={"push": Controller(lambda o, k: 1 + o.x / 4)},
)
"""
STUDY = """
env = "."
parameters.lag.range = [0.05, 0.2]
target = {{ name = "quanser", quanser = {{ host = "127.0.0.1", port = {port} }} }}
"""
HEAVY = "import sys; from sim2real.cli import main; ballast = b'x' * 10**9; sys.exit(main())"
"""The command line with a study's memory, which the system frees before it closes any socket."""


class Bridge:
    """It keeps its last command, as a real one does. A motion is a series of nonzero ones."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.motions: list[list[float]] = []
        self.moving, self.stopped_at = False, 0.0
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        rng, x = np.random.default_rng(0), 0.0
        while True:
            with suppress(OSError, struct.error), self._listener.accept()[0] as client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    [command] = struct.unpack(">d", client.recv(8, socket.MSG_WAITALL))
                    self._note(command)
                    x += 0.2 * (command - x) + 1e-3 * rng.normal()
                    time.sleep(0.02 - time.perf_counter() % 0.02)
                    client.sendall(struct.pack(">d", x))

    def _note(self, command: float) -> None:
        if command:
            self.motions += [] if self.moving else [[]]
            self.motions[-1].append(command)
        elif self.moving:
            self.stopped_at = time.perf_counter()
        self.moving = bool(command)

    def wait_until(self, moving: bool, seconds: float) -> bool:
        end = time.perf_counter() + seconds
        while self.moving != moving and time.perf_counter() < end:
            time.sleep(0.001)
        return self.moving == moving


def cost() -> None:
    """A step against `serve --lock-step`, which is all overhead, with and without the guard."""
    with served("pendulum/bayrn", "--lock-step") as port:
        target = Quanser(host="127.0.0.1", port=port, check_rate=False)
        for guard in (False, True):
            study = Study.load("pendulum/bayrn", {"safety.guard": guard}, target=target)
            start, latency = time.perf_counter(), study.check_robot(yes=True)["latency"] or {}
            step, whole = 1000 * latency["step"]["median"], time.perf_counter() - start
            print(f"guard {guard}: {step:.2f} ms a step, {whole:.1f} s with the connection")


def main(count: int, seed: int) -> None:
    rng, bridge = np.random.default_rng(seed), Bridge()
    delays: dict[signal.Signals, list[float]] = {signal.SIGKILL: [], signal.SIGSTOP: []}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "env.py").write_text(ENV)
        Path(folder, "study.toml").write_text(STUDY.format(port=bridge.port))
        command = [sys.executable, "-c", HEAVY, "record", folder, "--policy=push", "--yes"]
        command += ["--episodes=10000", f"--out={folder}/run"]
        for k in range(count):
            how = list(delays)[k % 2]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0) as study:
                assert bridge.wait_until(True, 60), "the study did not move the robot"
                time.sleep(rng.uniform(0, 3))
                if not bridge.moving:  # between episodes nothing is due, so take the next motion
                    bridge.wait_until(True, 60)
                    time.sleep(rng.uniform(0, 1))
                sent = time.perf_counter()
                os.killpg(study.pid, how)
                arrived = bridge.wait_until(False, 5)
                delays[how].append(max(0.0, bridge.stopped_at - sent) if arrived else np.inf)
                time.sleep(0.3)
                study.send_signal(signal.SIGCONT)
                with suppress(subprocess.TimeoutExpired):
                    study.wait(5)
                study.send_signal(signal.SIGINT)  # if the motion had just ended, it goes on
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as study:  # it takes up the last
            assert bridge.wait_until(True, 60) and bridge.wait_until(False, 60)
            time.sleep(0.1)
            study.send_signal(signal.SIGINT)
        episodes = list(open_run(f"{folder}/run").episodes.values())

    print(describe())
    for how, seconds in delays.items():
        median, most = 1000 * np.median(seconds), 1000 * max(seconds)
        arrived_in = f"{np.isfinite(seconds).sum()} of {len(seconds)}"
        print(f"{how.name}: safe in {arrived_in}, median {median:.0f} ms, at most {most:.0f} ms")
    kept = [e.columns["u"][np.isfinite(e.columns["u"])].tolist() for e in episodes]
    owners = [[k for k in kept if k == motion[: len(k)]] for motion in bridge.motions]
    unrecorded = [len(m) - len(k[0]) for m, k in zip(bridge.motions, owners, strict=True) if k]
    print(
        f"{len(bridge.motions)} motions, {len(episodes)} episodes kept "
        f"({sum(e.outcome == 'broken' for e in episodes)} broken), "
        f"{sum(not k for k in owners)} lost, {sum(len(k) > 1 for k in owners)} kept twice; "
        f"at most {max(unrecorded)} last commands of a motion are not in its episode"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
    cost()

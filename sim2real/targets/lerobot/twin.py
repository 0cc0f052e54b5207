"""The twin on serial ports, for rehearsing with the `lerobot` target or with LeRobot itself."""

import select
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from math import ceil
from pathlib import Path
from time import perf_counter
from typing import Any

from filelock import FileLock, Timeout

from sim2real.base import storage
from sim2real.base.seeds import stream
from sim2real.env import Env
from sim2real.errors import InputError, located, require
from sim2real.targets.lerobot import feetech
from sim2real.targets.lerobot.options import LeRobot
from sim2real.targets.lerobot.robots import TWIN, parts, serial_buses
from sim2real.targets.lerobot.serial_port import SerialPort
from sim2real.targets.lerobot.twin_arm import STEPS, TwinArm, make_servo
from sim2real.targets.serving import ClientRecord, Fault, ServeResult, Serving

FAULTS = ("silent", "vanish", "freeze", "spike", "stray")

RATE = 200
"""The fewest frames a second by default. A command or a reading is up to one frame late."""

GONE = 0.25
"""Seconds for which its ports stay closed before a client has left, since it may reopen them."""

FALL = 0.2
"""A joint that moves by so many rad without torque has fallen."""


def serve_lerobot(
    target: LeRobot,
    env: Env,
    values: Mapping[str, float],
    options: Serving,
    seed: int,
    say: Callable[[str], object],
) -> ServeResult:
    """Serve the twin with these `values`. `say` gets a line for each event."""
    return BusServer(target, env, values, options, seed).run(say)


class BusServer:
    """Serves each bus of a robot of STS servos. As on the robot, they keep their last goals.

    It writes only into the folder that `port = "twin"` stands for.

    Attributes:
        arm: The servos and their physics.
        until: The `perf_counter()` at which `run` ends.
    """

    def __init__(
        self, target: LeRobot, env: Env, values: Mapping[str, float], options: Serving, seed: int
    ) -> None:
        options.refuse_others("lerobot", ["rate"], FAULTS)
        require(sys.platform == "linux", "the twin of lerobot needs Linux, for its serial port.")
        with located("target.lerobot"):
            robot, joints = target.model_copy(update={"port": TWIN}).build(env)
            require(
                all(motor.bus is not None for motor in joints.motors.values()),
                f"the twin is a serial bus, and a {target.type} has motors on none. Rehearse with "
                'type = "so101_follower".',
            )
            self._rate = options.rate or env.rate * ceil(RATE / env.rate)
            self.arm = TwinArm(env, values, joints, self._rate, seed)
        servos = {(id(m.bus), m.name): self.arm.axes[k].servo for k, m in joints.motors.items()}
        self._buses = [
            (
                part.calibration_fpath,
                Path(bus.port),
                {
                    name: servos.get((id(bus), name)) or make_servo(bus, name, 0, STEPS - 1, seed)
                    for name in bus.motors
                },
            )
            for part in parts(robot).values()
            for bus in serial_buses(part)
        ]
        self._folder, self._rng = Path(robot.calibration_dir), stream(seed, "serve")
        self._options, self._onset = options, options.after * env.rate * len(self._buses)
        self._fault: Fault | None = options.fault
        self._served, self._frozen = 0, dict[bytes, bytes]()
        self._client: ClientRecord | None = None

    def run(self, say: Callable[[str], object]) -> ServeResult:
        """Serve for `seconds`, or until interrupted. `say` gets a line for each event."""
        self.until, clients = perf_counter() + self._options.seconds, list[ClientRecord]()
        with ExitStack() as stack:
            ports = self._plug_in(stack)
            devices = ", ".join(str(port.link) for port in ports)
            say(
                f"Serving {len(self.arm.axes)} servos at {self._rate:g} Hz on {devices}, with "
                f"their calibration in that folder. Use --set target.lerobot.port={TWIN}"
            )
            try:
                self._serve(ports, clients, say)
            finally:
                self._dismiss(say)
        device = str(next(iter(ports)).link)
        return {"port": None, "device": device, "rate": self._rate, "clients": clients}

    def _plug_in(self, stack: ExitStack) -> dict[SerialPort, dict[int, feetech.Servo]]:
        """Write the calibration files, and make a port for each bus. Its servos are by id."""
        files: dict[Path, dict[str, Any]] = {}
        for file, _, servos in self._buses:
            files.setdefault(file, {}).update({n: _calibration(s) for n, s in servos.items()})
        with storage.writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(self._folder / "lock", timeout=0))
            except Timeout:
                raise InputError(
                    "this robot's twin is being served already. End that, or give this one "
                    "another target.lerobot.id."
                ) from None
            for file, calibration in files.items():
                storage.write_json(file, calibration)
            return {
                stack.enter_context(closing(SerialPort(link))): {s["id"]: s for s in each.values()}
                for _, link, each in self._buses
            }

    def _serve(
        self,
        ports: Mapping[SerialPort, Mapping[int, feetech.Servo]],
        clients: list[ClientRecord],
        say: Callable[[str], object],
    ) -> None:
        tick = seen = perf_counter()
        fallen: set[str] = set()
        while (now := perf_counter()) < self.until:
            # After a stall the physics catches up, but answers come between its frames.
            if now >= tick:
                self.arm.advance()
                tick = max(tick + 1 / self._rate, now - GONE)
                for key, distance in self.arm.fallen.items():
                    if distance > FALL and key not in fallen:
                        fallen.add(key)
                        say(f"{key} is falling, with its torque off.")
            opened = [port for port in ports if port.receive()]
            for port in opened:
                while request := feetech.take_packet(port.incoming):
                    if not self._client:
                        self._client = ClientRecord(frames=0, largest=0.0, last=())
                        clients.append(self._client)
                        self.arm.forget()
                        fallen.clear()
                    self._answer(port, ports[port], request, self._client)
            seen = now if opened else seen
            if self._client and now - seen > GONE:
                for port in filter(SerialPort.is_locked, ports):
                    port.replug()
                self._dismiss(say)
            select.select(opened, [], [], max(0.0, tick - perf_counter()))

    def _answer(
        self,
        port: SerialPort,
        servos: Mapping[int, feetech.Servo],
        request: tuple[int, int, bytes],
        client: ClientRecord,
    ) -> None:
        """Carry a request out and answer it, unless the fault is active. A frame is a reading."""
        _, instruction, parameters = request
        fault = self._fault if self._served >= self._onset else None
        if fault == "vanish":
            port.replug()
        if fault in ("silent", "vanish"):
            return
        servo = next(iter(servos.values()))
        position = bytes([servo.address("present_position")])
        is_frame = instruction == feetech.SYNC_READ and parameters[:1] == position
        if is_frame and fault == "spike":
            servo["present_position"] = (servo["present_position"] + STEPS // 2) % STEPS
        data = feetech.answer(servos, *request)
        if is_frame:
            self._served, client["frames"] = self._served + 1, client["frames"] + 1
            client["last"] = tuple(self.arm.commands.values())
            client["largest"] = max(client["largest"], *map(abs, client["last"]))
            if fault == "freeze":
                data = self._frozen.setdefault(bytes(port.link) + parameters, data)
            elif fault:
                self._fault = None
                data = self._rng.bytes(3) * (fault == "stray") + data
        port.send(data)

    def _dismiss(self, say: Callable[[str], object]) -> None:
        client, self._client = self._client, None
        if client:
            self._fault = None if self._served >= self._onset else self._fault
            last = ", ".join(f"{value:.3g}" for value in client["last"]) or "none"
            held = any(axis.servo["torque_enable"] for axis in self.arm.axes.values())
            say(
                f"A client left after {client['frames']} frames, with the torque "
                f"{'on' if held else 'off'}: largest jump {self.arm.jump:.2g} rad, last {last}"
            )


def _calibration(servo: feetech.Servo) -> dict[str, int]:
    """Its entry in LeRobot's calibration file."""
    return {
        "id": servo["id"],
        "drive_mode": 0,
        "homing_offset": servo["homing_offset"],
        "range_min": servo["min_position_limit"],
        "range_max": servo["max_position_limit"],
    }

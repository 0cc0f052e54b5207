"""Connecting and disconnecting a LeRobot robot, so that its arm neither drops nor jumps.

LeRobot's `connect` switches the torque off while it configures the servos, and then on towards
whatever goal they remember. Its `disconnect` and its destructor switch the torque off.
"""

from collections.abc import Iterable
from contextlib import suppress
from time import perf_counter, sleep
from typing import Any

from sim2real.errors import TargetFault
from sim2real.targets.lerobot.robots import Motor, parts, serial_buses

FLAG = "disable_torque_on_disconnect"

BEYOND = 10
"""Degrees by which a joint may stand outside its calibrated travel."""

SAG = 15
"""Degrees by which a servo may stand off the goal that holds it."""

WATCH, SLIP = 1.0, 6
"""If a joint moves by so many degrees within so many seconds of its release, it is falling."""


class Torque:
    """Switches a robot on and off. Only `release` lets its torque go off for good.

    Args:
        robot: A LeRobot robot that is not connected.
        motors: Its motors.
        calibrate: The command line that calibrates it.

    Attributes:
        serial: Those of the motors that are on a serial bus, whose torque and goal can be read.
    """

    def __init__(self, robot: Any, motors: Iterable[Motor], calibrate: str) -> None:
        self._robot, self._calibrate = robot, calibrate
        self.serial = [motor for motor in motors if motor.bus is not None]
        self._buses = [(part, bus) for part in parts(robot).values() for bus in serial_buses(part)]
        configs = [getattr(part, "config", None) for part in parts(robot).values()]
        self._releasing = [config for config in configs if getattr(config, FLAG, False)]
        self._kept = [part for part, _ in self._buses if not _wants_release(part)]
        for config in self._releasing:
            setattr(config, FLAG, False)

    def connect(self) -> bool:
        """Connect without calibrating. Returns whether a serial motor was under torque.

        Such an arm may be in the air, so LeRobot's `configure` is left out for it.
        """
        for part, bus in self._buses:
            self._open(part, bus)
        limp = self.limp()
        self._check_travel()
        holding = [motor.bus for motor in self.serial if motor not in limp]
        held = [part for part, bus in self._buses if bus in holding]
        for part, bus in self._buses:
            _aim_where_it_stands([motor for motor in limp if motor.bus is bus], part in held)
            # A goal switches a Feetech on, which after a failure here would pass for holding.
            bus.disconnect(disable_torque=part not in held)
        for part in held:
            part.configure = lambda: None
        self._robot.connect(calibrate=False)
        if not self._robot.is_calibrated:
            raise self._uncalibrated("the robot is not calibrated")
        return bool(held)

    def limp(self) -> list[Motor]:
        """The serial motors whose torque is off."""
        return [motor for motor in self.serial if not _read(motor, "Torque_Enable")]

    def goals(self) -> dict[str, float]:
        """The goal that holds each serial motor, by LeRobot's key and in its unit.

        A goal far from the motor is left out. The motor is blocked, or has had its torque switched
        on without one, and then the register has a stale value.
        """
        near = [
            motor
            for motor in self.serial
            if abs(_degrees(motor, "Goal_Position") - _degrees(motor)) <= SAG
        ]
        # LeRobot truncates a goal to encoder steps, so rounding errors could cost it a whole one.
        return {m.key: m.bus.read("Goal_Position", m.name, num_retry=2) + 1e-9 for m in near}

    def release(self) -> None:
        """Switch the torque off and disconnect, as far as the robot's config asks for that.

        Raises:
            TargetFault: If a serial motor then begins to fall. The arm is caught, and holds.
        """
        buses = [bus for part, bus in self._buses if part not in self._kept]
        freed = [motor for motor in self.serial if any(motor.bus is bus for bus in buses)]
        start, end = [_degrees(motor) for motor in freed], perf_counter() + WATCH
        for bus in buses:
            bus.disable_torque(num_retry=5)
        while freed and perf_counter() < end:
            for motor, before in zip(freed, start, strict=True):
                if abs(_degrees(motor) - before) > SLIP:
                    _aim_where_it_stands(freed, enable=True)
                    raise TargetFault(
                        f"{motor.key} began to fall when its torque went off, so the arm holds "
                        "again. Set target.lerobot.park to a pose in which it rests."
                    )
            sleep(0.01)
        for config in self._releasing:
            setattr(config, FLAG, True)
        self._robot.disconnect()

    def close(self) -> None:
        """Disconnect, and leave the torque as it is."""
        for _, bus in self._buses:  # first, since a plugin's `disconnect` may ignore the flag
            with suppress(OSError, RuntimeError):
                bus.disconnect(disable_torque=False)
        if self._robot.is_connected:
            self._robot.disconnect()

    def _open(self, part: Any, bus: Any) -> None:
        """Open a bus and check its calibration, without writing to it."""
        try:
            bus.connect(handshake=False)
        except ConnectionError as error:
            raise TargetFault(
                f"cannot open {bus.port}: {error.__cause__}. Check target.lerobot.port with "
                "lerobot-find-port, and that no other program uses it. For the twin, start "
                "`sim2real serve` on this study."
            ) from None
        if not bus.calibration:
            raise self._uncalibrated(f"there is no calibration file {part.calibration_fpath}")
        if not bus.is_calibrated:
            raise self._uncalibrated(
                f"the motors on {bus.port} have another calibration than {part.calibration_fpath}"
            )

    def _check_travel(self) -> None:
        """Refuse a joint that the first goal would pull into its travel, perhaps by a turn."""
        for motor in self.serial:
            found, at = motor.calibration, _read(motor, "Present_Position")
            beyond = max(found.range_min - at, at - found.range_max) * 360 / motor.resolution
            if beyond > BEYOND:
                raise TargetFault(
                    f"{motor.key} stands {beyond:.0f} degrees outside its calibrated travel, so it "
                    "would jump. Support the arm and switch its power off and on, which clears "
                    f"the count of turns. If that does not help, run: {self._calibrate}"
                )

    def _uncalibrated(self, cause: str) -> TargetFault:
        return TargetFault(
            f"{cause}. Check target.lerobot.id, or lay the arm to rest and run: {self._calibrate}"
        )


def _wants_release(part: Any) -> bool:
    return bool(getattr(getattr(part, "config", None), FLAG, True))


def _read(motor: Motor, register: str) -> int:
    return motor.bus.read(register, motor.name, normalize=False, num_retry=2)


def _degrees(motor: Motor, register: str = "Present_Position") -> float:
    return _read(motor, register) * 360 / motor.resolution


def _aim_where_it_stands(motors: Iterable[Motor], enable: bool) -> None:
    """Replace the goals that limp motors remember, and perhaps switch their torque on."""
    for motor in motors:
        found, at = motor.calibration, _read(motor, "Present_Position")
        goal = min(max(at, found.range_min), found.range_max)
        motor.bus.write("Goal_Position", motor.name, goal, normalize=False, num_retry=2)
        if enable:
            motor.bus.enable_torque(motor.name, num_retry=2)

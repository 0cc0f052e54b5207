"""The table `[target.lerobot]`."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field, model_validator

from sim2real.base.options import DottedValues, Options
from sim2real.base.storage import expanded
from sim2real.env import Env
from sim2real.errors import InputError, require, unknown
from sim2real.targets.lerobot.adapter import Arm
from sim2real.targets.lerobot.joints import JointMap, JointMotor
from sim2real.targets.lerobot.robots import make_robot
from sim2real.targets.robot.adapter import Safety


class LeRobot(Options):
    """One of LeRobot's robots, through LeRobot's own classes and calibration.
    Any further key is a field of that robot's config, such as `max_relative_target`, `use_degrees`
    or `left_arm_config.port`. Its `cameras` are left out. The keys `port`, `id`, `calibration_dir`
    and `park` may change within a run.

    It needs Python 3.12 and the extra `lerobot`. The env's actions must be joint positions with
    `safe="hold"`. Motors that the env does not command keep the goal that they had.
    """

    model_config = ConfigDict(extra="allow")
    connection: ClassVar[tuple[str, ...]] = ("port", "id", "calibration_dir", "park")

    type: str | None = Field(default=None, min_length=1)
    """As in LeRobot's `--robot.type`, such as "so101_follower", or that of an installed plugin. It
    is required when this is the study's target."""
    port: str | dict[str, str] | None = None
    """The serial port, or for several arms a table such as `{ left_arm_config = "..." }`.
    "twin" stands for the ports and the calibration that `sim2real serve` makes for this `type` and
    `id`."""
    id: str | None = Field(default=None, min_length=1)
    """The name under which `lerobot-calibrate` has stored the robot's calibration."""
    calibration_dir: str | None = Field(default=None, min_length=1)
    """The folder of that file, absolute or from the working folder. By default LeRobot's own."""
    joints: dict[str, JointMotor] = Field(default_factory=dict)
    """By the env's joint: its motor, sign, offset and unit, where the defaults are wrong."""
    park: Annotated[dict[str, float], DottedValues] = Field(default_factory=dict)
    """`<joint> = position` in rad or m, at which the arm rests without torque. It may lie outside
    the actions' limits. By default it is where the arm was last found limp. The way there leads
    through the env's start, and takes up to twice `safety.ramp` for each leg. The torque stays on
    if the arm does not arrive or begins to fall, or if `disable_torque_on_disconnect` is false.
    A robot without a serial bus is switched off only if this key is given."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        """Spell out a joint's motor, and move each arm's port to `port`, where it may change."""
        if not isinstance(data, Mapping):
            return data
        data = dict(data)
        if isinstance(joints := data.get("joints"), Mapping):
            data["joints"] = {
                j: {"motor": x} if isinstance(x, str) else x for j, x in joints.items()
            }
        for arm, table in list(data.items()):
            if arm not in cls.model_fields and isinstance(table, Mapping) and "port" in table:
                data[arm] = {key: value for key, value in table.items() if key != "port"}
                if isinstance(ports := data.get("port") or {}, Mapping):
                    data["port"] = {**ports, arm: table["port"]}
        return data

    def check(self, env: Env) -> None:
        """Check the options against an env and against LeRobot, without connecting.

        Args:
            env: The study's env.

        Raises:
            InputError: If LeRobot is missing or refuses the table, or a signal has no motor.
        """
        self.build(env)

    def build(self, env: Env) -> tuple[Any, JointMap]:
        """Make LeRobot's robot, which is not connected, and match its motors to an env's joints.

        Args:
            env: The study's env.

        Raises:
            InputError: As for `check`.
        """
        if not self.type:
            raise InputError('type is missing. Give LeRobot\'s, as in type = "so101_follower".')
        robot = make_robot(self.type, self._reach() | (self.model_extra or {}))
        joints = JointMap(env, robot, self.joints)
        commanded = {each.key for each in joints.commands.values()}
        movable = [joint for joint, each in joints.joints.items() if each.key in commanded]
        for joint, position in self.park.items():
            require(joint in movable, f"park: {unknown('commanded joint', joint, movable)}")
            low, high = joints.limits[joint] or (position, position)
            require(
                abs(position - (low + high) / 2) <= 0.6 * (high - low),
                f"park: {position:g} is far outside the range of {joint}, {low:.3g} to {high:.3g}. "
                "Give it in rad or m.",
            )
        return robot, joints

    def adapter(self, env: Env, safety: Safety) -> Arm:
        """Make the adapter for one connection.

        Args:
            env: The study's env.
            safety: The study's table `[safety]`.

        Returns:
            An `Adapter` that is not connected yet.
        """
        flags: dict[str, Any] = {"type": self.type} | self._reach()
        if isinstance(self.port, dict):
            flags |= {f"{arm}.port": port for arm, port in flags.pop("port").items()}
        calibrate = shlex.join(
            ["lerobot-calibrate", *(f"--robot.{k}={x}" for k, x in flags.items())]
        )
        return Arm(*self.build(env), self.park, calibrate, env, safety)

    def _reach(self) -> dict[str, Any]:
        """Those fields of LeRobot's config that are keys of this class, and are given."""
        folder = self.calibration_dir and str(expanded(self.calibration_dir))
        given = {"port": self.port, "id": self.id, "calibration_dir": folder}
        return {key: value for key, value in given.items() if value}

"""A LeRobot robot, built from a study's table and not connected, and what it is made of."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NamedTuple

from sim2real.base import storage
from sim2real.base.extras import optional
from sim2real.errors import InputError, require, unknown
from sim2real.logs.lerobot_units import Mode
from sim2real.simulators.compiled.cache import cache_folder

TWIN = "twin"
"""The value of `port` that stands for the twin's ports and calibration."""


class Motor(NamedTuple):
    """A position that a robot reads, and perhaps commands."""

    key: str
    """In LeRobot's observations and actions, such as `elbow_flex.pos`."""
    mode: Mode | None = None
    """Its norm mode, if it has one."""
    bus: Any = None
    """Its `SerialMotorsBus`, if it is on one."""
    name: str = ""
    """Its name on that bus."""

    @property
    def calibration(self) -> Any:
        return self.bus.calibration.get(self.name) if self.bus is not None else None

    @property
    def resolution(self) -> int:
        """Encoder steps a turn, of a motor on a serial bus."""
        return self.bus.resolution(self.bus.motors[self.name].model)

    @property
    def degrees(self) -> float | None:
        """The width of its calibrated travel, if that is known."""
        found = self.calibration
        return found and (found.range_max - found.range_min) * 360 / (self.resolution - 1)

    def within_travel(self, goal: float) -> float:
        """`goal` as LeRobot's bus or the servo will clip it, which neither reports."""
        if not self.degrees:
            return goal
        high = self.degrees / 2 if self.mode == "degrees" else 100.0
        return min(max(goal, 0.0 if self.mode == "range_0_100" else -high), high)


def twin_folder(kind: str, name: str | None) -> Path:
    """Where the twin of the robot with this type and id has its ports and its calibration."""
    return cache_folder() / "lerobot" / f"twin-{storage.digest([kind, name])[:12]}"


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """Undo the handler that `logging.info` adds, with which each warning would appear twice."""
    handlers = list(logging.root.handlers)
    try:
        yield
    finally:
        logging.root.handlers[:] = handlers


@_root_logger_kept()
def make_robot(kind: str, settings: Mapping[str, Any]) -> Any:
    """LeRobot's robot of the registered type `kind`, without cameras.

    Args:
        kind: Such as "so101_follower".
        settings: The fields of its config. `port` is as in `LeRobot.port`.

    Raises:
        InputError: If LeRobot is missing, or refuses the type or a field.
    """
    config_class = _config_class(kind)
    known = {field.name: field.type for field in fields(config_class)}
    table = _without_cameras(settings)
    port = table.pop("port", {})
    arms = [key for key, inner in known.items() if "port" in _field_names(inner)]
    if port == TWIN:
        folder = twin_folder(kind, table.get("id"))
        table["calibration_dir"] = str(folder)
        port = {arm: str(folder / arm) for arm in arms} or str(folder / "port")
    require(
        set(port if isinstance(port, Mapping) else ()) == set(arms),
        f"a {kind} needs {' and '.join(f'{arm}.port' for arm in arms) or 'one port, as a text'}.",
    )
    for arm in arms:
        require(isinstance(table.get(arm, {}), Mapping), f"{arm} must be a table.")
        table[arm] = {**table.get(arm, {}), "port": port[arm]}
    if isinstance(port, str):
        table["port"] = port
    for key in table:
        require(key in known, f"for {kind}, {unknown('key', key, [*known, 'joints', 'park'])}")
    require(
        "port" in table or "port" not in known or hasattr(config_class, "port"),
        f'port is missing. Give the one that lerobot-find-port finds, or "{TWIN}" to rehearse.',
    )
    try:
        config = import_module("draccus").decode(config_class, table)
        if getattr(config, "cameras", None):  # some robots have cameras by default
            config.cameras = {}
        robot = import_module("lerobot.robots").make_robot_from_config(config)
    except Exception as error:
        causes = " ".join(filter(None, map(str, (error, error.__cause__ or ""))))
        raise InputError(f"LeRobot cannot make a {kind} from this table: {causes}") from None
    for part in parts(robot).values():
        _check_step_limit(part)
    return robot


def parts(robot: Any) -> dict[str, Any]:
    """The robot under "", and the robots that it holds by attribute, such as `left_arm`."""
    from lerobot.robots import Robot

    return {"": robot} | {key: x for key, x in vars(robot).items() if isinstance(x, Robot)}


def serial_buses(part: Any) -> list[Any]:
    """The `SerialMotorsBus` objects that one of `parts` holds itself."""
    from lerobot.motors import SerialMotorsBus

    return [each for each in vars(part).values() if isinstance(each, SerialMotorsBus)]


def motors(robot: Any) -> dict[str, Motor]:
    """The robot's positions by name: its scalar observations, but for rates and efforts."""
    others = (".vel", ".dq", ".torque", ".tau")
    keys = [k for k, x in robot.observation_features.items() if x is float]
    found = {
        key.removesuffix(".pos").removesuffix(".q"): Motor(key)
        for key in keys
        if not key.endswith(others)
    }
    for attribute, part in parts(robot).items():
        for bus, name, mode in _bus_motors(part):
            for ours, motor in found.items():
                # A robot puts `left_` before the names of its `left_arm`.
                prefix = ours.removesuffix(name)
                fits = attribute.startswith(prefix) and bool(prefix) == bool(attribute)
                if fits and ours.endswith(name):
                    found[ours] = Motor(motor.key, mode, bus, name)
    return found


def _bus_motors(part: Any) -> Iterator[tuple[Any, str, Mode]]:
    """The serial bus or None, the name and the norm mode of each motor that has a norm mode."""
    from lerobot.motors import MotorsBusBase, SerialMotorsBus

    for bus in vars(part).values():
        if isinstance(bus, MotorsBusBase):
            for name, motor in bus.motors.items():
                yield bus if isinstance(bus, SerialMotorsBus) else None, name, motor.norm_mode.value


def _config_class(kind: str) -> Any:
    """Import LeRobot's robots, the likeliest first, and then its plugins, until one is `kind`."""
    require(
        sys.version_info[:2] != (3, 11),
        "LeRobot needs Python 3.12 or newer, and this is 3.11. Make an environment with that, "
        "and there, in sim2real's folder, run pip install '.[lerobot]'.",
    )
    package = optional("lerobot.robots", "lerobot", "the target lerobot")
    known = package.RobotConfig.get_known_choices
    modules = [each.name for each in iter_modules(package.__path__) if each.ispkg]
    for name in sorted(modules, key=lambda name: name[:2] != kind[:2]):
        if kind not in known():
            optional(f"lerobot.robots.{name}", "lerobot", "the target lerobot")
    if kind not in known():
        import_module("lerobot.utils.import_utils").register_third_party_plugins()
    require(kind in known(), unknown("type", kind, sorted(known())))
    return known()[kind]


def _check_step_limit(part: Any) -> None:
    """Check `max_relative_target`, which LeRobot would first look at when the arm has to move."""
    limit = getattr(getattr(part, "config", None), "max_relative_target", None)
    caps = list(limit.values()) if isinstance(limit, dict) else [limit]
    require(all(cap is None or cap > 0 for cap in caps), "max_relative_target must be above 0.")
    if isinstance(limit, dict):
        names = list(motors(part))
        require(
            {key.removesuffix(".pos") for key in limit} == set(names),
            f"a table for max_relative_target must name every motor: {', '.join(names)}.",
        )


def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else []


def _without_cameras(table: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_cameras(value) if isinstance(value, Mapping) else value
        for key, value in table.items()
        if key != "cameras"
    }

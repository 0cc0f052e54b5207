"""Between an `Imu` message and an env's states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sim2real.errors import TargetFault
from sim2real.targets.ros2.layout import Layout
from sim2real.targets.ros2.messages import Imu, Quaternion, Vector3
from sim2real.targets.ros2.node import AGAIN

_AXES = {"orientation": "xyzw", "angular_velocity": "xyz", "linear_acceleration": "xyz"}

ABSENT = -1.0
"""The first entry of the covariance of a field that the IMU does not give."""


class ImuFrame:
    """Converts the states in `layout.imu_fields`, and turns the base's by the IMU's mounting."""

    def __init__(self, layout: Layout) -> None:
        from scipy.spatial.transform import Rotation

        mounting = Rotation.from_euler("xyz", layout.mounting)
        x, y, z, w = mounting.inv().as_quat()
        # From the IMU's frame to the base's. The first multiplies a quaternion from the right.
        self._turns = {
            "orientation": np.array([[w, z, -y, x], [-z, w, x, y], [y, -x, w, z], [-x, -y, -z, w]]),
            "angular_velocity": mounting.as_matrix(),
        }
        self._layout = layout
        self._entries = [
            (name, field, _AXES[field].index(axis))
            for name, (field, axis) in ((n, f.split(".")) for n, f in layout.imu_fields.items())
        ]

    def states(self, message: Any) -> dict[str, float]:
        """The states in a message. Raises a `TargetFault` if it lacks one."""
        plain = {field: self._field(message, field) for field in {e[1] for e in self._entries}}
        turned = {
            field: turn @ plain[field] for field, turn in self._turns.items() if field in plain
        }
        return {
            name: float((turned if name in self._layout.mounted else plain)[field][k])
            for name, field, k in self._entries
        }

    def message(self, header: Any, states: Mapping[str, float]) -> Any:
        """The message that gives these states. Fields that hold none are marked as absent."""
        parts: list[Any] = []
        for field, axes in _AXES.items():
            entries = [(name, k) for name, each, k in self._entries if each == field]
            base = [(name, k) for name, k in entries if name in self._layout.mounted]
            values = np.zeros(len(axes))
            for name, k in base or entries:
                values[k] = states[name]
            values = self._turns[field].T @ values if base else values
            kind = Quaternion if field == "orientation" else Vector3
            parts += kind(*values.tolist()), [0.0 if entries else ABSENT] + [0.0] * 8
        return Imu(header, *parts)

    def _field(self, message: Any, field: str) -> Any:
        values = np.array([getattr(getattr(message, field), axis) for axis in _AXES[field]])
        length = np.linalg.norm(values) if field == "orientation" else 1.0
        if getattr(message, f"{field}_covariance")[0] == ABSENT or not 0.9 < length < 1.1:
            raise TargetFault(
                f"{self._layout.imu} gives no {field}, which the env measures. Set target.ros2.imu "
                f"to a topic that does, such as an orientation filter's. {AGAIN}"
            )
        return values / length

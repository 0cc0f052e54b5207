"""ROS's messages as final DDS types, field for field.

Cyclone DDS announces their structure, and a node that knows its own connects only if they agree.
"""

from typing import Any

from cyclonedds.idl import make_idl_struct
from cyclonedds.idl.types import array, float64, int32, int64, sequence, uint8, uint32

HASHES = {
    "JointState": "a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e",
    "Imu": "7d9a00ff131080897a5ec7e26e315954b8eae3353c3f995c55faf71574000b5b",
    "Float64MultiArray": "1025ddc6b9552d191f89ef1a8d2f60f3d373e28b283d8891ddcc974e8c55397f",
    "JointTrajectory": "179b33eba59d676f6d967ac71fe35e7ca2f64b2f3928f4a018cec115e213796e",
    "GetParameters_Request": "135a9e1c3d7cebef792f6687d7ddf99949b21a0bd9a320d863a9110a3f5cf4d6",
    "GetParameters_Response": "9fa773b46e39cc5d02db6224d8fd520bb9caeeffc2b27c96c1e59431baba9f2a",
}
"""The RIHS01 hash of each type. From Iron on, ROS warns of an endpoint that announces none."""

STRING, STRING_ARRAY = 4, 9
"""Values of `ParameterValue.type`."""


def message(name: str, /, **fields: Any) -> Any:
    """A dataclass of these `fields`, under the name that ROS gives the type `name` in DDS."""
    package, folder, short = name.split("/")
    return make_idl_struct(short, f"{package}.{folder}.dds_.{short}_", fields)


_FLOATS, _STRINGS, _COVARIANCE = sequence[float64], sequence[str], array[float64, 9]

Time = message("builtin_interfaces/msg/Time", sec=int32, nanosec=uint32)
Duration = message("builtin_interfaces/msg/Duration", sec=int32, nanosec=uint32)
Vector3 = message("geometry_msgs/msg/Vector3", x=float64, y=float64, z=float64)
Quaternion = message("geometry_msgs/msg/Quaternion", x=float64, y=float64, z=float64, w=float64)
Header = message("std_msgs/msg/Header", stamp=Time, frame_id=str)
JointState = message(
    "sensor_msgs/msg/JointState",
    header=Header,
    name=_STRINGS,
    position=_FLOATS,
    velocity=_FLOATS,
    effort=_FLOATS,
)
Imu = message(
    "sensor_msgs/msg/Imu",
    header=Header,
    orientation=Quaternion,
    orientation_covariance=_COVARIANCE,
    angular_velocity=Vector3,
    angular_velocity_covariance=_COVARIANCE,
    linear_acceleration=Vector3,
    linear_acceleration_covariance=_COVARIANCE,
)
Dimension = message("std_msgs/msg/MultiArrayDimension", label=str, size=uint32, stride=uint32)
ArrayLayout = message("std_msgs/msg/MultiArrayLayout", dim=sequence[Dimension], data_offset=uint32)
Float64MultiArray = message("std_msgs/msg/Float64MultiArray", layout=ArrayLayout, data=_FLOATS)
JointTrajectoryPoint = message(
    "trajectory_msgs/msg/JointTrajectoryPoint",
    positions=_FLOATS,
    velocities=_FLOATS,
    accelerations=_FLOATS,
    effort=_FLOATS,
    time_from_start=Duration,
)
JointTrajectory = message(
    "trajectory_msgs/msg/JointTrajectory",
    header=Header,
    joint_names=_STRINGS,
    points=sequence[JointTrajectoryPoint],
)
ParameterValue = message(
    "rcl_interfaces/msg/ParameterValue",
    type=uint8,
    bool_value=bool,
    integer_value=int64,
    double_value=float64,
    string_value=str,
    byte_array_value=sequence[uint8],
    bool_array_value=sequence[bool],
    integer_array_value=sequence[int64],
    double_array_value=_FLOATS,
    string_array_value=_STRINGS,
)


def get_parameters(numbered: bool) -> tuple[Any, Any]:
    """The request and the response of the service by which a node tells its parameters.

    Under Cyclone DDS both are `numbered`: 16 bytes that are no part of the type come first, with
    which a client knows the answer to its request. Other vendors carry those outside the message.
    """
    service = "rcl_interfaces/srv/GetParameters"
    kinds = (
        message(f"{service}_Request", names=_STRINGS),
        message(f"{service}_Response", values=sequence[ParameterValue]),
    )
    for kind in kinds if numbered else ():
        _number(kind)
    return kinds


def _number(kind: Any) -> None:
    """Put the number between the 4 bytes that name the encoding and the fields.

    It is 0, which passes DDS's check of the bytes against the type, and which no ROS client uses.
    """
    serialize, deserialize = kind.serialize, kind.deserialize

    def numbered(self: Any, **options: Any) -> bytes:
        data = serialize(self, **options)
        return data[:4] + bytes(16) + data[4:]

    kind.serialize, kind.deserialize = numbered, lambda data: deserialize(data[:4] + data[20:])

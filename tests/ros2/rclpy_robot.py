"""A robot made of real ROS 2 nodes, for a Python with rclpy. Its joints follow their targets."""

import json
import sys

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data, qos_profile_system_default
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

CONTROLLERS = json.loads(sys.argv[1])
positions = {joint: 0.25 for joints in CONTROLLERS.values() for joint in joints}

rclpy.init()
forward, trajectory, broadcaster = map(rclpy.create_node, [*CONTROLLERS, "broadcaster"])
for node in (forward, trajectory):
    node.declare_parameter("joints", CONTROLLERS[node.get_name()])
forward.declare_parameter("interface_name", "position")
forward.create_subscription(
    Float64MultiArray,
    "~/commands",
    lambda m: positions.update(zip(CONTROLLERS[forward.get_name()], m.data, strict=True)),
    qos_profile_system_default,
)
trajectory.create_subscription(
    JointTrajectory,
    "~/joint_trajectory",
    lambda m: positions.update(zip(m.joint_names, m.points[0].positions, strict=True)),
    qos_profile_system_default,
)
states = broadcaster.create_publisher(JointState, "/joint_states", qos_profile_system_default)
imu = broadcaster.create_publisher(Imu, "/imu_sensor_broadcaster/imu", qos_profile_sensor_data)


def publish():
    message = JointState(name=list(positions), position=list(positions.values()))
    message.velocity = [0.5] * len(positions)
    message.header.stamp = broadcaster.get_clock().now().to_msg()
    states.publish(message)
    reading = Imu(header=message.header)
    reading.orientation.z, reading.orientation.w, reading.angular_velocity.y = 0.6, 0.8, 0.3
    imu.publish(reading)


broadcaster.create_timer(0.01, publish)
executor = SingleThreadedExecutor()
for node in (forward, trajectory, broadcaster):
    executor.add_node(node)
print("ready", flush=True)
executor.spin()

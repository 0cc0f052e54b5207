"""The target `ros2`. It speaks DDS through Eclipse's `cyclonedds`, and needs no ROS installed."""

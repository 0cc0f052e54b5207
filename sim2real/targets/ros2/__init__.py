"""The target `ros2`."""

"""The target `lerobot`: LeRobot's robots through its own classes, and a twin on a serial port."""

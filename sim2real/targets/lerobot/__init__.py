"""The target `lerobot`."""

"""The texts of the walk task for a legged robot."""

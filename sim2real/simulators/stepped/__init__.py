"""Simulators around another engine, with signal path, task and policy in NumPy beside it.

`engine` says what an engine does, `lanes` adds the rest of a control step, and `simulator` runs
whole episodes and replays.
"""

"""The guard: a process that holds the adapter, and sends the safe action if the study is lost.

The study's `client` asks for one call of the `server`'s `LocalDriver` at a time, and gets one
answer, both as JSON on a socket pair. On any error the guard makes the robot safe by itself, sends
a last message that says why, closes the adapter and ends.
"""

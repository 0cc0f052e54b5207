"""A physical robot as a target: a user's adapter, and the safety that the library puts around it.

From the inside out: `adapter` is the contract, and `driver` calls it, here or in the `guard`'s
process. `link` times and checks each reading, `guarded` limits each command, `rig` has the moves
before an episode, `watchdog` bounds each call, and `session` runs episodes and asks the `operator`.
"""

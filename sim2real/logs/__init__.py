"""Recorded logs: from a file or a DataFrame to even, gap-free signals in an env's units.

`recording.py` runs these steps, each of which has its own file:

1. `source`: recognise the format, and have a reader in `formats/` make a `table` of it. `needs`
   tells the reader what it may leave unread.
2. `rows`: keep the rows that are asked for, and spread a long table into columns.
3. `matching`: decide each signal's column, with `meanings` and `joint_columns`, and LeRobot's or
   ROS's unit, with `conversion`. `ready_table` writes that down, with what is left to decide.
4. `clock`: find the time column, and turn its stamps into seconds.
5. `signals`: take the env's signals from their columns, and convert their units. `publishers`
   checks that their rows have one source, and `channels` gives each its own clock.
6. `failed_reads`: leave out values that were never measured. `ranges` warns of unlikely ones.
7. `timeline`: sort each signal by time, and find the rate and the clock's restarts.
8. `grid`: resample to gap-free stretches on one even grid.

Steps 4 to 8 run once for each episode.
Each step adds a sentence to the table's `repairs` for whatever it changed or assumed.
"""

from sim2real.logs.description import LogDescription, describe_log
from sim2real.logs.export import write_csv
from sim2real.logs.options import LogOptions
from sim2real.logs.recording import Recording, read_log

__all__ = ["LogDescription", "LogOptions", "Recording", "describe_log", "read_log", "write_csv"]

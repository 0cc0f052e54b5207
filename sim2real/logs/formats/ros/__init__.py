"""ROS 1 and ROS 2 bags, which `rosbags` opens with no ROS installed.

`bag` gives batches of a topic's messages, `decoding` their fields, and `fields` the columns.
`topics` chooses what to read and makes the table, with the times of `stamps` and `trajectories`.
"""

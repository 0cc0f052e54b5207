"""Writes the sample logs beside this file. They are simulated, by the Furuta pendulum's twin."""

import tempfile
from pathlib import Path

from sim2real import Study

NOTE = (
    "# Simulated by sim2real's MuJoCo twin of the Furuta pendulum. No real robot made this log.\n"
)
LOGS = {"chirp-1": ("chirp", 1), "swing-up": ("swing-up", 2), "chirp-2": ("chirp", 3)}

for name, (policy, seed) in LOGS.items():
    with tempfile.TemporaryDirectory() as folder:
        run = Study.load("furuta/identify", {"seed": seed}).record(policy, 1, folder)
        (episode,) = run.episodes.values()
    table = episode.to_frame()[["time", "voltage", "arm_angle", "pole_angle"]]
    text = table.to_csv(index=False, float_format="%.5f", lineterminator="\n")
    Path(__file__).with_name(f"simulated-furuta-{name}.csv").write_text(NOTE + text)

"""Follows docs/tutorial.md to the letter in the working folder, with the `sim2real` on the PATH.

Only the port differs, so that it meets no server but its own.
"""

import json
import re
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"


def follow():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        text = PAGE.read_text().replace("9095", str(free.getsockname()[1]))
    with ExitStack() as stack:
        for file, block in re.findall(
            r"(?:Save this as `(\S+)`:\n\n)?```\w+\n(.*?)```", text, re.S
        ):
            if file:
                Path(file).write_text(block)
            elif block.startswith("sim2real serve"):
                server = subprocess.Popen(block.split(), stderr=subprocess.PIPE)
                stack.enter_context(server)
                stack.callback(server.kill)
                server.stderr.readline()
            else:
                subprocess.run(["bash", "-ec", block], check=True, timeout=900)

    study = json.loads(Path("runs/twin/progress.json").read_text())
    deployed = pd.read_csv("runs/twin/deployments/0/log-0000.csv", comment="#")
    assert abs(study["parameters"]["body.arm.mass"]["estimate"] - 0.6) < 0.03
    assert study["policy"]["successes"] >= 4 > study["baseline"]["successes"]
    assert len(deployed) == 251 and abs(deployed.shoulder_pos.iloc[-1] - 1) < 0.05
    assert "The policy transferred" in Path("runs/twin/report.html").read_text()


if __name__ == "__main__":
    follow()

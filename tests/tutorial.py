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


def follow(text):
    """Save or extend the files that a page gives, and run its commands."""
    with ExitStack() as stack:
        blocks = r"(?:(Save|Add) this (?:as|to) `(\S+)`:\n\n)?```\w+\n(.*?)```"
        for verb, name, block in re.findall(blocks, text, re.S):
            if name:
                with Path(name).open("w" if verb == "Save" else "a") as file:
                    file.write(block)
            elif block.startswith("sim2real serve"):
                server = subprocess.Popen(block.split(), stderr=subprocess.PIPE)
                stack.enter_context(server)
                stack.callback(server.terminate)
                server.stderr.readline()
            else:
                subprocess.run(["bash", "-ec", block], check=True, timeout=900)


def main():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    follow(PAGE.read_text().replace("9095", str(port)))
    study = json.loads(Path("runs/twin/progress.json").read_text())
    deployed = pd.read_csv("runs/twin/deployments/0/log-0000.csv", comment="#")
    assert abs(study["parameters"]["body.arm.mass"]["estimate"] - 0.6) < 0.03
    assert study["policy"]["successes"] >= 4 > study["baseline"]["successes"]
    assert len(deployed) == 251 and abs(deployed.shoulder_pos.iloc[-1] - 1) < 0.05
    assert "The policy transferred" in Path("runs/twin/report.html").read_text()


if __name__ == "__main__":
    main()

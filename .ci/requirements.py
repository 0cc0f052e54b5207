"""Print what pyproject.toml requires, one a line, without torch and the packages that need it.

With the argument `lowest`, each is pinned to its lower bound, and so are onnxruntime and the
extras `cluster`, `logs` and `ros`. With `lerobot`, LeRobot is added, with its writer of data sets.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
runtime = [each for each in extras["dev"] if each.startswith("onnxruntime")]
for line in project["dependencies"] + extras["cluster"] + extras["logs"] + extras["ros"] + runtime:
    name, lowest = re.fullmatch(r"(.+)>=([^,]+).*", line).groups()
    if name not in ("torch", "botorch", "sbi"):
        print(f"{name}=={lowest}" if sys.argv[1:] == ["lowest"] else line)
if sys.argv[1:] == ["lerobot"]:
    print(
        *(each for each in extras["lerobot"] if each.startswith("lerobot")),
        "lerobot[dataset]",
        sep="\n",
    )

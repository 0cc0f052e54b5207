"""A policy as one npz file that needs no other."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from sim2real import storage
from sim2real.errors import require
from sim2real.graph import Graph
from sim2real.policies.parametric import Formula, Interface, Network, Parametric

FORMAT = 1
POLICY_FILE = "policy.npz"
"""Where a run folder keeps its best policy so far."""


def contents(policy: Parametric) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the arrays of a policy's file."""
    header = {"format": FORMAT, "interface": asdict(policy.interface)}
    if isinstance(policy, Formula):
        header |= {"kind": "formula", "graph": policy.graph.to_json(), "gains": policy.gains}
        return header, {"weights": policy.weights}
    header |= {"kind": "network", "hidden": policy.hidden, "activation": policy.activation}
    return header, {"weights": policy.weights, "offset": policy.offset, "scale": policy.scale}


def save_policy(policy: Parametric, path: str | Path) -> None:
    storage.write_npz(Path(path), *contents(policy))


def load_policy(path: str | Path) -> Parametric:
    """The policy in a file, or that of a run folder: its answer, or its best so far."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= POLICY_FILE
        require(
            file.exists(),
            f"{path} holds no {POLICY_FILE}. A run has one once its first candidate is scored, "
            "unless its learner saves policies its own way; those are under policies/.",
        )
    header, arrays = storage.read_npz(file)
    storage.check_format(file, header, FORMAT)
    with storage.reading(file):
        fields: dict[str, Any] = header["interface"]
        fields |= {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
        interface = Interface(**fields)
        if header["kind"] == "formula":
            graph = Graph.from_json(header["graph"])
            return Formula(interface, graph, tuple(header["gains"]), **arrays)
        return Network(
            interface, tuple(header["hidden"]), activation=header["activation"], **arrays
        )

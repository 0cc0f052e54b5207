"""The terms of a reward, one by one, as they changed in training."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from sim2real.analysis import style
from sim2real.analysis.style import BLUE, ROLES, Block
from sim2real.domain.space import Array
from sim2real.errors import require
from sim2real.runs import Run
from sim2real.runs.damage import RunSnapshot

MAX_TERMS = 48


def reward_terms(run: Run, fig: Figure | None = None) -> Figure:
    """A panel for each of the reward's first 48 terms, with its mean per step during training.

    The run's trainings follow one another, each as a line of its own. That of the nominal policy
    starts from the first update again. The means include exploration.

    Args:
        run: A run of PPO or DQN, on an env whose reward is a dict of terms.
        fig: An empty `Figure` or `SubFigure` to draw in. By default a new one is made.

    Raises:
        InputError: If no finished training has logged any terms.
    """
    contents, updates = RunSnapshot(run.folder), 0
    lines: dict[str, list[tuple[bool, Array, Array]]] = defaultdict(list)
    for step in contents.steps("training"):
        if "terms" in contents.records[step]["value"] and (terms := contents.load(step, "terms")):
            nominal, count = step == "baseline/train", max(map(len, terms.values()))
            first, updates = (0, updates) if nominal else (updates, updates + count)
            for name, curve in terms.items():
                lines[name].append((nominal, first + 1 + np.arange(len(curve), dtype=float), curve))
    require(
        lines,
        f"{run.folder} has no finished training with terms of a reward. That takes ppo or dqn, "
        "and a reward that gives a dict of terms.",
    )
    names = list(lines)[:MAX_TERMS]
    block = Block.of(len(names))
    fig, [panels] = style.panels(fig, block, title="The reward's terms per step, in training")
    text, colour, dashes = ROLES["baseline"]
    for index, (axes, name) in enumerate(zip(panels, names, strict=True)):
        for nominal, x, curve in lines[name]:
            label, ink, line = (text, colour, dashes) if nominal else ("search", BLUE, "-")
            axes.plot(x, curve, color=ink, ls=line, lw=1.2, marker=".", markevery=[-1], label=label)
        style.iteration_axis(axes, [1, max(x[-1] for _, x, _ in lines[name])])
        style.label(axes, name, "update of the learner" * block.lowest(index))
    return style.add_legend(fig)

"""The look that all figures share."""

import io
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim2real import storage
from sim2real.domain import Range
from sim2real.errors import require

PICTURES = (".png", ".svg", ".pdf")

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"


class _ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it whether or not pyplot has been imported."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def figure(given: Figure | None, height: float, width: float = 10) -> Figure:
    return _ShownFigure(figsize=(width, height), layout="constrained") if given is None else given


def check_picture(path: str | Path) -> None:
    require(Path(path).suffix.lower() in PICTURES, f"{path} must end in {', '.join(PICTURES)}.")


def save(fig: Figure, path: str | Path) -> None:
    buffer = io.BytesIO()
    fig.savefig(buffer, format=Path(path).suffix[1:].lower(), dpi=130)
    storage.write_bytes(storage.expanded(path), buffer.getvalue())


def tidy(axes: Axes, title: str = "", xlabel: str = "", ylabel: str = "") -> None:
    # Names are the user's text, in which a dollar sign is no formula.
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.set_xlabel(xlabel, parse_math=False)
    axes.set_ylabel(ylabel, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def labelled(each: Range) -> str:
    return f"{each.name} ({each.unit})" if each.unit else each.name


def legend(fig: Figure) -> None:
    entries: dict[str, Any] = {}
    for axes in fig.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    fig.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=4, frameon=False)

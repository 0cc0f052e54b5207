"""CSV, TSV and other delimited text. Each line is checked here, and pandas parses the cells."""

import codecs
import io
import re
import warnings
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from sim2real.errors import InputError, require
from sim2real.logs import limits
from sim2real.logs.cells import NUMBER, tidy
from sim2real.logs.layout import SPACES, Layout, find_layout, is_comment, is_data, split, trimmed
from sim2real.logs.table import Table, noted

SAMPLE = 1000
MAX_LINE = 1_000_000
_OPEN_QUOTE = re.compile(r'(^|[,;\t]) ?"[^"]*$')


def open_text(path: Path) -> TextIO:
    """UTF-8, UTF-16 or UTF-32 as the first bytes show, else Windows-1252; any kind of line end."""
    with path.open("rb") as file:
        start = file.read(65536)
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif start[:8].count(0) == 4 and (not any(start[:8:2]) or not any(start[1:8:2])):
        encoding = "utf-16-le" if start[0] else "utf-16-be"
    else:
        damaged = "\ufffd" in start.decode("utf-8", "replace")[:-1]
        encoding = "cp1252" if damaged else "utf-8-sig"
    return path.open(encoding=encoding, errors="replace")


def read_text(file: TextIO, name: str) -> Table:
    import pandas as pd

    lines = _lines(file, name)
    sample = list(islice(lines, SAMPLE))
    layout = find_layout(sample)
    require(layout.names, f"{name} holds no table of numbers, so it is too short to be a log.")
    width = len(layout.names)
    require(width <= limits.MAX_COLUMNS, f"{name} has over {limits.MAX_COLUMNS:,} columns.")
    body, rows, repairs = _body(chain(sample[layout.start :], lines), layout, name)
    if layout.units_row:
        repairs.insert(0, f"Took row {layout.units_row} as the units of the columns.")
    columns = {column: np.empty(0) for column in layout.names}
    if rows:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                body,
                sep=r"\s+" if layout.delimiter == SPACES else layout.delimiter,
                decimal=layout.decimal or ".",
                header=None,
                names=range(width),
                skipinitialspace=True,
            )
        require(len(frame) == len(rows), f"{name} has unpaired quotation marks. Remove them.")
        body.close()
        columns = {column: frame[i].to_numpy() for i, column in enumerate(layout.names)}
    numbering = np.array(rows, np.intp)
    return Table(
        name, columns, numbering, layout.header, layout.units, tuple(repairs), layout.decimal
    )


def _lines(file: TextIO, name: str) -> Iterator[str]:
    """A quoted cell that runs over several lines is joined, so they count as one row."""
    for row in range(1, 2 * limits.MAX_ROWS):
        line = file.readline(MAX_LINE)
        if not line:
            return
        if '"' in line:
            for _ in range(100):
                if line.count('"') % 2 == 0 or not _OPEN_QUOTE.search(line):
                    break
                rest = file.readline(MAX_LINE)
                line = f"{line.rstrip()} {rest}" if rest else line
        if len(line) >= MAX_LINE:
            raise InputError(f"{name}, row {row}: a row of over 1 MB is not part of a log.")
        # A logger that loses power leaves its file padded with zero bytes.
        yield line.strip("\0\x1a\ufeff")
    raise InputError(f"{name} has over {limits.MAX_ROWS:,} rows. Split it into several logs.")


def _body(
    lines: Iterable[str], layout: Layout, name: str
) -> tuple[io.BytesIO, "array[int]", list[str]]:
    """The rows of data alone, each with one cell per column, and the number of each."""
    delimiter, width = layout.delimiter, len(layout.names)
    body, rows, words, cut = io.BytesIO(), array("q"), array("q"), list[int]()
    short: tuple[int, int] | None = None
    spaced, spare = delimiter == SPACES, f"{delimiter}\n"
    numeric = re.compile(rf'(?![\s"]*[#%/])(.*?[{delimiter}])??[\s"]*[-+.]?\d').match
    harmless = re.compile(rf'"[^"\t{delimiter}]*"')
    for row, line in enumerate(lines, layout.start + 1):
        count = len(line.split()) if spaced else line.count(delimiter) + 1
        countable = "\0" not in line and ('"' not in line or '"' not in harmless.sub("", line))
        if countable and count == width + 1 and not spaced and line.endswith(spare):
            line, count = f"{line[:-2]}\n", width
        # Nearly all lines are whole rows of numbers, and go to pandas without being split here.
        if short or not (countable and count == width and numeric(line) and line[-1] == "\n"):
            cells = split(line.replace("\0", "?"), delimiter)
            if not any(cells) or is_comment(line):
                continue
            if not any(map(is_data, cells)):
                words.append(row)
                continue
            if short:
                raise _uneven(name, *short, layout)
            if len(trimmed(cells)) > width:
                raise _uneven(name, row, len(trimmed(cells)), layout)
            if len(cells) < width or (line[-1] != "\n" and _ends_early(cells[-1], body, layout)):
                short, cut = (row, len(cells)), [row]
                continue
            quoted = [cell.replace('"', "'") for cell in cells[:width]]
            line = '"' + f'"{delimiter}"'.join(quoted) + '"\n'
        body.write(line.encode())
        rows.append(row)
    body.seek(0)
    repairs = noted(words, "row", "Skipped {} of text within the table")
    return body, rows, repairs + noted(cut, "row", "Dropped {} that was cut off at the end")


def _ends_early(cell: str, body: io.BytesIO, layout: Layout) -> bool:
    """Whether the file's last cell, with no line end after it, is only the start of a number."""
    body.seek(max(0, body.tell() - 20_000))
    lines = body.read().decode(errors="replace").splitlines()[1:][-20:]
    above = [split(line, layout.delimiter)[-1].lstrip("-") for line in lines]
    if not cell or not above or not all(map(NUMBER.fullmatch, above)):
        return False
    if not NUMBER.fullmatch(cell):
        return cell == "-" or bool(tidy(cell))
    lengths = set(map(len, above))
    return len(above) == 20 and len(lengths) == 1 and len(cell.lstrip("-")) < min(lengths)


def _uneven(name: str, row: int, count: int, layout: Layout) -> InputError:
    width = len(layout.names)
    commas = layout.delimiter == "," and count > width
    return InputError(
        f"{name}, row {row}: it has {count} cells, but the table has {width} columns. "
        + ("With decimal commas, separate the cells by semicolons. Otherwise c" if commas else "C")
        + "orrect or delete that row."
    )

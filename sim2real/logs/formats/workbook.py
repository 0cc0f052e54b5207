"""Excel and OpenDocument workbooks. Each sheet is written as text, and read like any other."""

import csv
import io
import zipfile
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from sim2real.base.extras import optional
from sim2real.errors import InputError, require, unknown
from sim2real.logs import limits
from sim2real.logs.formats.delimited import read_delimited
from sim2real.logs.needs import Needs
from sim2real.logs.table import Table, listed


def read_workbook(path: Path, name: str, needs: Needs) -> list[Table]:
    """Read the sheets that `variable` names, else those with the env's signals, else the largest.

    Sheets that hold the same signals are episodes. Those with different ones are merged by time.
    """
    texts, chosen = _sheets(path, name), needs.options.variable
    for each in chosen or ():
        require(each in texts, f"{name}, logs.variable: {unknown('sheet', each, texts)}")
    tables, errors = {}, []
    for sheet in chosen or texts:
        try:
            label = name if len(texts) == 1 else f"{name}/{sheet}"
            tables[sheet] = read_delimited(io.StringIO(texts[sheet]), label)
        except InputError as error:  # a sheet of notes, unless it was asked for
            errors.append(error)
    if errors and (chosen or not tables):
        raise errors[0]
    require(tables, f"{name} has no sheet with cells, so it is too short to be a log.")
    largest = max(tables.values(), key=lambda table: len(table.rows) * len(table.columns))
    held = {
        sheet: frozenset(needs.held_by(table.columns))
        for sheet, table in tables.items()
        if len(table.rows) >= limits.MIN_ROWS
    }
    alike = [
        sheet for sheet, each in tables.items() if each.columns.keys() == largest.columns.keys()
    ]
    most = max(held.values(), key=len, default=frozenset())
    useful = [sheet for sheet, each in held.items() if each and not each < most]
    chosen = chosen or useful or alike
    found = [tables[sheet] for sheet in chosen]
    kinds = {held.get(sheet) or frozenset(tables[sheet].columns) for sheet in chosen}
    if len(kinds) > 1:
        found = [_merged(found, [held.get(sheet, frozenset()) for sheet in chosen], name)]
    if len(texts) > 1 and not needs.options.variable:
        how = " as episodes" * (len(found) > 1) + ", merged by time" * (len(kinds) > 1)
        found[0].repairs.append(
            f"Of the sheets {listed(map(repr, texts))}, read {listed(map(repr, chosen))}{how}. "
            "Choose others with variable in [logs]."
        )
    return found


def _sheets(path: Path, name: str) -> dict[str, str]:
    """The text of each sheet that has cells, with tabs between them and a line for each row."""
    calamine = optional("python_calamine", "logs", f"{name}: reading a workbook")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_size(name, size, limits.MAX_BYTES, " unpacked")
    texts = {}
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            for sheet in book.sheets_metadata:
                if sheet.typ != calamine.SheetTypeEnum.WorkSheet:
                    continue
                cells, text = book.get_sheet_by_name(sheet.name), io.StringIO()
                if cells.start:
                    text.write("\n" * cells.start[0])  # so that a message has the sheet's own row
                    rows = (map(_text, row) for row in cells.to_python())
                    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
                    texts[sheet.name] = text.getvalue()
    except calamine.PasswordError:
        raise InputError(f"{name} has a password. Save a copy without one.") from None
    except calamine.CalamineError as error:
        raise ValueError(str(error)) from error
    return texts


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return repr(cell.total_seconds())
    if isinstance(cell, datetime | time):
        return cell.isoformat(timespec="microseconds")
    return " ".join(str(cell).split())


def _merged(tables: list[Table], signals: list[frozenset[str]], name: str) -> Table:
    """The tables' rows below one another. A column is empty in the rows of a table without it."""
    require(
        sum(map(len, signals)) == len(frozenset().union(*signals)),
        f"{name}: a signal stands in several of {listed(table.name for table in tables)}. "
        "Choose the sheets with variable in [logs].",
    )
    names = dict.fromkeys(column for table in tables for column in table.columns)
    columns = {
        column: np.concatenate(
            [t.columns.get(column, np.full(len(t.rows), np.nan)) for t in tables]
        )
        for column in names
    }
    return replace(
        tables[0],
        name=name,
        columns=columns,
        rows=np.concatenate([table.rows for table in tables]),
        header={key: value for table in tables for key, value in table.header.items()},
        units={key: unit for table in tables for key, unit in table.units.items()},
        repairs=[repair for table in tables for repair in table.repairs],
    )

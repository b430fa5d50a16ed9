"""CSV files as people and spreadsheets write them: any usual separator, a title above the header, empty rows."""

import csv
import difflib
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NoReturn, TypeVar

from tephra_events.errors import InputError

MAX_FILE_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 30
_FENCES = ("```", "~~~")
_Value = TypeVar("_Value")
_Default = TypeVar("_Default")


class Row:
    """One row's cells, by column. Its errors name the file and the line."""

    def __init__(self, place: str, cells: Mapping[str, str], separator: str) -> None:
        self.place, self._cells, self._separator = place, cells, separator

    def text(self, column: str) -> str:
        return self._cells.get(column, "")

    def optional(self, column: str, parse: Callable[[str, str], _Value], default: _Default) -> _Value | _Default:
        """`parse` gets the cell and the file's separator, and raises ValueError."""
        return self.required(column, parse) if self.text(column) else default

    def required(self, column: str, parse: Callable[[str, str], _Value]) -> _Value:
        if not (text := self.text(column)):
            self.fail(f"{column} is empty")
        try:
            return parse(text, self._separator)
        except ValueError as error:
            self.fail(f"{column}: {error}")

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.place}: {cause}")


class Table:
    """A CSV file whose header has been found. `names` maps each spelling of a heading to its column."""

    def __init__(self, path: Path, names: Mapping[str, str]) -> None:
        self.path, self._text, self._names = path, _read_text(path), names
        self._separator, self._header_line, self._header = self._find_header()
        self.columns = [names.get(_plain(cell), "") for cell in self._header]
        self.ignored = [cell for cell, column in zip(self._header, self.columns, strict=True) if cell and not column]
        self.incomplete_lines: list[int] = []
        """Rows that end early. Some spreadsheets leave out empty cells, but a cut file looks the same."""
        self._check_header()

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.columns]:
            self._fail(f"the header has no column {missing[0]!r}; it needs {', '.join(columns)}")

    def rows(self) -> Iterator[Row]:
        found = False
        for line, cells in self._records(self._separator):
            if line <= self._header_line or not any(cells) or cells == self._header or cells[0].startswith("#"):
                continue
            row = Row(f"{self.path}, line {line}", dict(zip(self.columns, cells, strict=False)), self._separator)
            if cells[0].startswith(_FENCES):
                row.fail(f"this is the fence of a Markdown code block; remove the {cells[0][:3]} lines")
            if any(cells[len(self._header) :]):
                row.fail(f"it has {len(cells)} cells, and the header has {len(self._header)}")
            if next(filter(None, cells)).lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
                row.fail("this looks like a row of totals; remove it")
            if any(self.columns[len(cells) :]):
                self.incomplete_lines.append(line)
            found = True
            yield row
        if not found:
            self._fail("there are no rows below the header")

    def _records(self, separator: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self._text, newline="")
        reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
        try:
            for cells in reader:
                yield line, [_bare(cell) for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise InputError(f"{self.path}, line {line}: {error}; check its quotes") from None

    def _find_header(self) -> tuple[str, int, list[str]]:
        candidates = [
            (len({_plain(cell) for cell in cells} & set(self._names)), -line, separator, cells)
            for separator in _SEPARATORS
            for line, cells in islice(self._records(separator, strict=False), _MOST_ROWS_ABOVE_HEADER)
        ]
        known, line, separator, cells = max(candidates, default=(0, 0, "", []))
        if known < 2:
            wanted = ", ".join(dict.fromkeys(self._names.values()))
            raise InputError(f"{self.path}: there is no header row that names columns such as {wanted}")
        return separator, -line, cells

    def _check_header(self) -> None:
        for column in filter(None, self.columns):
            if self.columns.count(column) > 1:
                self._fail(f"the header has the column {column!r} twice")
        absent = [name for name, column in self._names.items() if column not in self.columns]
        for cell in self.ignored:
            # Ignoring "gpu's" or "memory (GB)" would give results for another workload.
            stem = _plain(re.sub(r"[(\[].*", "", cell))
            if meant := difflib.get_close_matches(stem, absent, n=1, cutoff=0.8):
                self._fail(f"there is no column {cell[:60]!r}; did you mean {self._names[meant[0]]!r}?")

    def _fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.path}, line {self._header_line}: {cause}")


def spellings(*columns: str) -> dict[str, str]:
    """Each column is given as its name and then its other spellings, with spaces between."""
    return {_plain(name): column.split()[0] for column in columns for name in column.split()}


def _plain(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header.lower())


def _bare(cell: str) -> str:
    """Spreadsheets keep a cell as text with a leading apostrophe, or as ="..."."""
    cell = cell.strip().strip("\ufeff\u200b")
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        text = content.decode(json.detect_encoding(content))  # any UTF, as for manifests
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")  # what Excel's plain "CSV" is in the West
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file; save it as CSV in UTF-8")
    return text.rstrip("\x1a")

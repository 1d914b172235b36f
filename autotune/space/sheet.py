"""A recording's CSV file as columns of text, in the forms that programs and spreadsheets save."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import InputError
from autotune.log import logger

MOST_BYTES = 2**29  # once decompressed
_GZIP_MAGIC = b"\x1f\x8b"
_COLUMNS = "a recording has the columns p.<PARAMETER>, status and time_ms, and may have s.<name> and c.<counter>"
_SEPARATOR = re.compile(r'([,;\t])[ "]*(?:status|time_ms)\b', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, Sequence[str]]
    line_numbers: list[int]

    def named(self, prefix: str) -> dict[str, str]:
        """Column headings by their names without the prefix."""
        return {heading.removeprefix(prefix): heading for heading in self.columns if heading.startswith(prefix)}

    def error(self, at: int, heading: str, problem: str) -> InputError:
        return InputError(f"{self.path}: row {self.line_numbers[at]}, column {heading}: {problem}")


def read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            content = stream.read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged ({error}); copy or record the file again") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a recording, a .csv or .csv.gz file") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: a recording holds at most {MOST_BYTES >> 20} MiB of text; drop some rows or columns")
    return content


def read_sheet(path: Path, content: bytes) -> Sheet:
    lines = _lines(path, content)
    titles = next((at for at, (_, cells) in enumerate(lines) if "status" in map(_heading, cells)), 0)
    if len(lines) - titles < 2:
        raise InputError(f"{path}: there are no configurations; write a header, then one row for each")
    header, body = list(map(_heading, lines[titles][1])), lines[titles + 1 :]
    known = _known_headings(path, header)
    for number, cells in body:
        if len(cells) < len(header) - (header[-1] == "") or any(cells[len(header) :]):
            raise InputError(f"{path}: row {number} has {len(cells)} cells; give it {len(header)}, one for each column")
    columns = zip(header, zip(*(cells for _, cells in body), strict=False), strict=False)
    return Sheet(path, {name: column for name, column in columns if name in known}, [number for number, _ in body])


def _lines(path: Path, content: bytes) -> list[Line]:
    try:
        text = content.decode("utf-8-sig")
        separator = found[1] if (found := _SEPARATOR.search(text)) else ","
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: this is not CSV text in UTF-8 ({error}); save it as such") from error
    if separator == ";":  # which spreadsheets use where the comma is the decimal mark
        return [(n, [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells]) for n, cells in lines]
    return lines


def _heading(cell: str) -> str:
    """Only a parameter's name keeps its case."""
    return f"p.{cell[2:]}" if cell.lower().startswith("p.") else cell.lower()


def _known_headings(path: Path, header: list[str]) -> list[str]:
    known = [name for name in header if re.fullmatch(r"status|time_ms|[psc]\..+", name)]
    for heading in ("status", "time_ms"):
        if heading not in known:
            raise InputError(f"{path}: the column {heading} is missing; {_COLUMNS}")
    for heading, count in Counter(known).items():
        if count > 1:
            raise InputError(f"{path}: the column {heading} appears {count} times; keep one")
    if not any(heading.startswith("p.") for heading in known):
        raise InputError(f"{path}: there is no parameter column; {_COLUMNS}")
    if ignored := [name for name in header if name and name not in known]:
        logger.warning("{}: ignoring {}; {}", path, ", ".join(ignored), _COLUMNS)
    return known

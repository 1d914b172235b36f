"""A results file or a T1 file, gzipped or not: as bytes, as text, and as a checked JSON structure."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

import msgspec

from autotune.errors import InputError
from autotune.source.files import require_file

MOST_BYTES = 2**29  # once decompressed
_GZIP_MAGIC = b"\x1f\x8b"


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            content = stream.read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged ({error}); copy or record the file again") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a recording or a T1 file") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: a file holds at most {MOST_BYTES >> 20} MiB of text; drop some results or counters")
    return content


def read_text(path: Path) -> str:
    require_file(path, "SPACE")
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parsed(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def shaped[Shape](document: object, shape: type[Shape], path: Path, kind: str) -> Shape:
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a valid {kind}: {error}") from None

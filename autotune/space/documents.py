"""Other tuners' JSON files, as text and as checked structures."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from autotune.errors import InputError
from autotune.space.sheet import MOST_BYTES
from autotune.space.sources import require_file

Shape = TypeVar("Shape")


def read_text(path: Path) -> str:
    require_file(path, "SPACE")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES >> 20} MiB; drop some results")
        return content.decode(json.detect_encoding(content))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged ({error}); copy the file again") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parsed(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def shaped(document: object, shape: type[Shape], path: Path, kind: str) -> Shape:
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a valid {kind}: {error}") from None

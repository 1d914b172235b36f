"""A winner is traced twice, and other workers prepare its traces, so its traced forms are kept beside the source."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import cast

from autotune.workers.scratch import write_shared


def made_once[Programs](source_path: Path, facts: object, make: Callable[[], Programs]) -> Programs:
    """`facts` are all that the result depends on."""
    saved = source_path.with_name(f"traced-{hashlib.sha256(repr(facts).encode()).hexdigest()}")
    if saved.exists():
        return cast(Programs, pickle.loads(saved.read_bytes()))
    write_shared(saved, pickle.dumps(programs := make()))
    return programs

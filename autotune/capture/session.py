"""One capture, from starting the program to its last space."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from autotune.capture import MAX_BYTES, Capture
from autotune.capture.environment import layer_environment, log_folder, program_words
from autotune.capture.folder import CaptureFolder
from autotune.capture.process import held_signals, run_program
from autotune.capture.programs import Programs


def capture_program(
    command: Sequence[str | Path],
    output: str | Path = "captured",
    *,
    kernels: Sequence[str] = (),
    max_bytes: int = MAX_BYTES,
    stdout: int | None = None,
    on_start: Callable[[], object] = lambda: None,
) -> Capture:
    """Run a program, and write a space for each of its kernels, or for those named. `stdout` is a file descriptor."""
    words, folder = program_words(command, "capture"), CaptureFolder(Path(output))
    with log_folder() as log, folder.recording() as data, held_signals() as signals:
        Path(log, "bytes").write_bytes(bytes(8))
        settings = {"AUTOTUNE_LAYER_DATA": str(data.absolute()), "AUTOTUNE_LAYER_BYTES": str(max_bytes)}
        settings |= {"AUTOTUNE_LAYER_KERNELS": f",{','.join(kernels)},"} if kernels else {}
        programs, environment = Programs(Path(log)), layer_environment(words[0], Path(log), settings)
        with ThreadPoolExecutor(1) as beside:
            prepare = functools.cache(lambda: beside.submit(_prepare, on_start))

            def meanwhile() -> None:
                prepare()
                programs.read_new()

            status, seconds = run_program(words, environment, stdout, signals, meanwhile)
            prepare().result()
        from autotune.capture.log import read_log
        from autotune.capture.results import write_spaces

        programs.read_new()
        folder.free_spare_room()
        logged = read_log(Path(log), data)
        copying_ms = sum(kernel.copying_ns for kernel in logged) / 1e6
        copying_ms = copying_ms if copying_ms < 1000 * seconds else 0  # several threads copied at once
        spaces = write_spaces(logged, programs, folder, kernels, max_bytes)
        capture = Capture(spaces, 1000 * seconds - copying_ms, copying_ms, status)
        if capture.kernels:
            with contextlib.suppress(OSError):  # without it, `tune` only lacks the shares
                folder.save_profile(capture)
    return capture


def _prepare(on_start: Callable[[], object]) -> None:
    """numpy and libclang load once the program has started, so that neither waits for the other."""
    from autotune.capture.signature import load_parser

    import_module("autotune.capture.results")
    load_parser()
    on_start()

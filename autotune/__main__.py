"""The command's entry point. It imports next to nothing before it can answer Ctrl-C in one line."""

import atexit
import contextlib
import os
import signal
import sys


def main() -> None:
    status: list[int] = []
    atexit.register(_leave, status)  # first, so that it runs last
    try:
        _run()
    except SystemExit as leaving:
        status += [leaving.code] if isinstance(leaving.code, int) else []
        raise


def _leave(status: list[int]) -> None:
    """Python would take a fifth of a second to free what the libraries have made."""
    if status:
        with contextlib.suppress(OSError):  # which Python then reports in its usual way
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


def _run() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        from autotune import cli

        cli.main()
    except SystemExit:
        raise
    except BaseException as error:  # an extension module that is loading turns Ctrl-C into an error of its own
        if not (interrupted or isinstance(error, KeyboardInterrupt)):
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("Interrupted. Nothing stored is lost; run the command again to go on.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()

"""The command's entry point. It imports next to nothing before it can answer Ctrl-C in one line."""

import signal
import sys


def main() -> None:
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

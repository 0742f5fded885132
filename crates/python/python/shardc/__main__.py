"""The `shardc` command."""

import signal
import sys

from shardc import _native


def main() -> int:
    # Python's handler would defer Ctrl-C until the native command has returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native._run(["shardc", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

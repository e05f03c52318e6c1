"""The process entry point. It has few eager imports, so that the signal handlers are installed early."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable

from recduck.runtime import temp_paths
lazy from recduck.commands.main import run_command

STOP_CALLBACKS: list[Callable[[], None]] = []  # graceful-shutdown callbacks, registered by a long-running command


def _handle_stop_signal(*_: object) -> None:
    """Call the `STOP_CALLBACKS` callback on the first signal. Raise `KeyboardInterrupt` if none is left."""
    if not STOP_CALLBACKS:
        raise KeyboardInterrupt
    STOP_CALLBACKS.pop()()


def main() -> None:
    """Run the command in `sys.argv` and exit the process with its exit code.

    The command runs in a worker thread, because neither a DuckDB query nor compiled code checks for Ctrl-C.
    Exiting immediately is safe: every write is a transaction or an atomic rename of a temporary file.
    """
    exit_code = 1

    def run_worker() -> None:
        nonlocal exit_code
        try:
            command_exit_code = run_command(sys.argv[1:])
            sys.stdout.flush()
            exit_code = command_exit_code
        except BrokenPipeError:
            exit_code = 141

    # Imports allocate many objects and no garbage. At the default threshold, collection takes 10% of a short run.
    gc.set_threshold(100_000)
    # Idle OpenBLAS threads would otherwise busy-wait on the cores that DuckDB and the kernel need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    signal.signal(signal.SIGTERM, _handle_stop_signal)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a shell ignores SIGINT in background jobs
        signal.signal(signal.SIGINT, _handle_stop_signal)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    worker = threading.Thread(target=run_worker, daemon=True)
    try:
        worker.start()
        while worker.is_alive():
            worker.join(0.1)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.excepthook = lambda _: None  # the worker may raise once its temporary files are removed
        exit_code = 130
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # restore the cursor, which a progress bar hides
        os.close(2)
    temp_paths.remove_all_temp_paths()
    os._exit(exit_code)

"""How a command starts and ends: signals, warnings, errors and exit statuses."""

import errno
import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from fastlinear.base.errors import DataWarning, FastLinearError, NotCertifiedWarning
from fastlinear.base.extras import EXTRAS
from fastlinear.cli.terminal import tell

FAILED, BAD_INPUT, NOT_CERTIFIED, CLOSED_PIPE = 1, 2, 3, 141
MACHINE_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM

_signals: list[int] = []  # that have asked this process to stop


def _interrupt(number: int, frame: Any) -> NoReturn:
    _signals.append(number)
    raise KeyboardInterrupt


def _interrupt_again(lost: Any) -> None:
    """An interrupt that lands in a finaliser or a callback of the compiler is dropped, so repeat it."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, _signals[-1:] or [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


@contextmanager
def own_process() -> Iterator[None]:
    """Make the settings that only the owner of a process may make."""
    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    sys.unraisablehook = _interrupt_again
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make many objects and no garbage. Searching them, now and at exit, is much of a short run.
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.freeze()


@contextmanager
def plain_failures() -> Iterator[None]:
    """Show warnings and foreseen errors as one line each, and exit with the status for the error."""
    try:
        with warnings.catch_warnings():
            for category in DataWarning, NotCertifiedWarning:
                warnings.simplefilter("always", category)
            warnings.showwarning = lambda message, *_, **__: tell(message, label="Warning")
            try:
                yield
            finally:
                sys.stdout.flush()
    except BaseException as error:
        # Libraries wrap an interrupt in errors of their own.
        if isinstance(error, KeyboardInterrupt) or (_signals and isinstance(error, Exception)):
            notes = getattr(error, "__notes__", [])
            _leave(128 + (_signals or [signal.SIGINT])[0], " ".join(["Interrupted.", *notes]))
        match error:
            case BrokenPipeError():
                _leave(CLOSED_PIPE)
            case FastLinearError():
                _leave(BAD_INPUT, error, "Error")
            case ModuleNotFoundError(name=name) if name in EXTRAS.values():
                _leave(BAD_INPUT, error, "Error")
            case OSError():
                cause = f"{error.filename}: {error.strerror}." if error.filename else error.strerror or error
                _leave(FAILED if error.errno in MACHINE_FAULTS else BAD_INPUT, cause, "Error")
            case MemoryError():
                _leave(FAILED, f"Out of memory. {error}", "Error")
        raise


def _leave(status: int, message: object = None, label: str = "") -> NoReturn:
    with suppress(OSError):
        if message:
            tell(message, label=label)
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and print a traceback
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Hold back a first SIGINT or SIGTERM until the block has ended. A second one is obeyed at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers: dict[int, Any] = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)
    }

    def hold(number: int, frame: Any) -> None:
        held.append(number)
        if len(held) > 1:
            handlers[number](number, frame)

    try:
        for number in filter(lambda number: callable(handlers[number]), handlers):
            signal.signal(number, hold)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])

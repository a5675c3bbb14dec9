"""The decorators that compile Python to machine code, and the disk cache behind them."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable

PACKAGE = Path(__file__).parent.parent
SHARED_ROOMS = "kernels", "problem"  # a kernel may call into these and into its own room

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}

type Function = Callable[..., Any]


@cache
def _digest(folder: Path) -> bytes:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    shared = folder.name in SHARED_ROOMS
    return hashlib.sha256(b"".join(text for text in sources if shared or b"kernels.compile" in text)).digest()


class _Cache(FunctionCache):
    """numba's cache, keyed on every source that a kernel can inline instead of on its own file."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        folders = [Path(inspect.getfile(function)).parent, *(PACKAGE / room for room in SHARED_ROOMS)]
        self._cache_file._source_stamp = b"".join(map(_digest, folders))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which finished machine code does not need.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs a recompilation, not the fit
            self._save_overload(signature, data)


def _options(exact: bool) -> dict[str, Any]:
    return {"error_model": "numpy", "fastmath": False if exact else REORDER}


def kernel(function: Function | None = None, *, allocates: bool = False, exact: bool = False) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Without `allocates` it works in the arrays that it is given, and pays for no reference counts.
    With `exact`, floating-point operations run just as written. numba misreads `:=`, so kernels avoid it.
    """
    if function is None:
        return partial(kernel, allocates=allocates, exact=exact)
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True, _nrt=allocates, **_options(exact))
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        dispatcher._cache = _Cache(function)
    return dispatcher


def inline(function: Function | None = None, *, exact: bool = False) -> Any:
    """Let kernels call a function at no cost. Python can still call it."""
    if function is None:
        return partial(inline, exact=exact)
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, **_options(exact))(function)


def by_type(choose: Function) -> Function:
    """Define a function for kernels whose body is picked at compile time.

    `choose` is given the numba types of the arguments, and returns the body for them.
    """

    def stub(*arguments: Any) -> Any:
        raise NotImplementedError(f"{choose.__name__} can be called only from a kernel")

    stub.__name__ = stub.__qualname__ = choose.__name__
    stub.__doc__ = choose.__doc__
    options = {"forceinline": True, "no_cfunc_wrapper": True, **_options(exact=False)}
    overload(stub, jit_options=options, strict=False)(choose)
    return stub

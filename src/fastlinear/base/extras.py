"""Optional libraries, and how to ask for them."""

from importlib.util import find_spec

EXTRAS = frozendict(dask="distributed", onnx="onnx", plot="matplotlib")


def require_extra(extra: str) -> None:
    """Raise ImportError, with the command that cures it, unless this extra is installed."""
    if find_spec(module := EXTRAS[extra]) is None:
        hint = f'This needs {module}. In your clone of fastlinear, run: pip install ".[{extra}]"'
        raise ModuleNotFoundError(hint, name=module)

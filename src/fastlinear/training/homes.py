"""Which home the rows of a call to `train` get."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

from fastlinear.base.archive import FilePath
from fastlinear.base.errors import SettingsError
from fastlinear.base.memory import available_bytes, byte_count, resident_bytes
from fastlinear.model.inputs import are_paths, files_named
from fastlinear.readers.parts import Stamp, client_of, is_lazy, unchanged
from fastlinear.training import loading
from fastlinear.training.loading import TrainingRows
from fastlinear.training.recipe import Recipe
lazy from fastlinear.blocks.cluster import connected
lazy from fastlinear.blocks.disk import Budget
lazy from fastlinear.training import kept_cache, on_cluster, on_disk

# Bytes of memory for each byte of a file, with the rows' state. Too high a guess costs only some speed.
TEXT_GROWTH, TABLE_GROWTH, PACKED_GROWTH = 4, 8, 6
PACKED = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PAR1"
ALWAYS_FITS = 2**24
USABLE = 0.8  # of the memory available
USUAL_BUDGET = 2**31  # where the system does not say


@contextmanager
def housed(
    data: Any, recipe: Recipe, memory: Any, cache: FilePath | None, client: Any
) -> Iterator[TrainingRows]:
    files = files_named(data) if are_paths(data) else []
    if is_lazy(data) and not (hasattr(data, "columns") and loading.is_table(recipe)):
        raise SettingsError("Name a Dask frame's target. Dask arrays go to FastLinearClassifier and its kin.")
    on_request = memory is not None or cache is not None
    if client is not None and on_request:
        raise SettingsError("Rows live either on a cluster, or here on disk. Leave out memory and cache.")
    if client := client if client is not None or on_request else client_of(data):
        # A worker that takes another's place reads the files again, so they must last the whole fit.
        with connected(client, recipe.settings.n_jobs) as cluster, unchanged(files):
            yield on_cluster.load_rows(data, recipe, cluster)
        return
    with unchanged(files):
        if not (on_request or is_lazy(data) or _too_large(files, recipe)):
            rows = loading.load_rows(data, recipe)
        elif cache is None:
            rows = on_disk.load_rows(data, recipe, Budget(_total(memory), recipe.settings.n_jobs))
        else:
            budget = Budget(_total(memory), recipe.settings.n_jobs, folder := Path(cache).expanduser())
            rows = kept_cache.load_rows(data, recipe, budget, folder)
    yield rows


def _total(memory: Any) -> int:
    if memory is not None:
        return byte_count(memory)
    return int(resident_bytes() + USABLE * spare) if (spare := available_bytes()) < inf else USUAL_BUDGET


def _too_large(files: list[str], recipe: Recipe) -> bool:
    stamps = [stamp for stamp in map(Stamp.of, files) if stamp.size > 0]
    growth = TABLE_GROWTH if loading.is_table(recipe) else TEXT_GROWTH
    needed = growth * sum(stamp.size * (PACKED_GROWTH if _is_packed(stamp) else 1) for stamp in stamps)
    return needed > ALWAYS_FITS and needed > USABLE * available_bytes()


def _is_packed(stamp: Stamp) -> bool:
    try:
        with Path(stamp.path).open("rb") as file:
            return file.read(8).startswith(PACKED)
    except OSError:  # the reader will word it
        return False

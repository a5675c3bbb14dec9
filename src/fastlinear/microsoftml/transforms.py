"""The items of `ml_transforms`. Each only says which of our features a named column stands for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

lazy import pandas as pd

from fastlinear.base.errors import DataError, SettingsError
from fastlinear.features import cells
from fastlinear.features.categories import Category, HashedCategory
from fastlinear.features.kind import Feature
from fastlinear.features.numbers import Number
from fastlinear.microsoftml.frames import as_table
from fastlinear.microsoftml.refusals import refuse, refuse_extras
from fastlinear.readers.batch import find_column, shown
from fastlinear.solvers.settings import require_choice, require_count

SEED = 314489979
MOST_HASH_BITS = 24  # every slot takes memory, used or not
NO_LIMIT = 2**62


@dataclass(frozen=True)
class Part:
    """A run of slots in a vector column."""

    feature: Feature
    normalised: bool = True  # so that normalize="Auto" need not scale it
    prefix: str = ""  # of its slots' names
    limits: Sequence[int] = ()  # on the number of levels, or of terms of each length
    by_value: bool = False  # levels are sorted, once the limit has been applied
    least_rows: int = 0  # in which a slot must be other than 0


type Vector = tuple[Part, ...]
type Schema = dict[str, str | Vector]  # a column of the data under its own name, or a vector
type Transform = Callable[[Schema], Schema]


def names_in(cols: Any) -> list[str]:
    return list(map(str, cols if isinstance(cols, Iterable) and not isinstance(cols, str) else [cols]))


def look_up(schema: Schema, name: str) -> str | Vector:
    return schema[find_column(name, schema, "The data")]


def as_vector(column: str | Vector) -> Vector:
    return (Part(Number(column, standardise=False), normalised=False),) if isinstance(column, str) else column


def each_column(function: str, cols: Any, draft: Vector) -> Transform:
    """Return the transform that makes each column of `cols` a copy of `draft`, reading its own source."""
    pairs = {}
    for name, sources in cols.items() if isinstance(cols, Mapping) else ((n, n) for n in names_in(cols)):
        if len(sources := names_in(sources)) != 1:
            refuse(
                f"{function} of several columns into one, {shown(name)},",
                "Give each its own name and concat those, or join them in pandas first.",
            )
        pairs[str(name)] = sources[0]
    return partial(_convert, function, pairs, draft)


def _convert(function: str, pairs: dict[str, str], draft: Vector, schema: Schema) -> Schema:
    made: Schema = {}
    for name, source in pairs.items():
        if not isinstance(column := look_up(schema, source), str):
            refuse(f"{function} of the vector {shown(source)}", "Apply it to the data's own columns.")
        made[name] = tuple(replace(part, feature=replace(part.feature, column=column)) for part in draft)
    return schema | made


def choice(name: str, given: Any, choices: Sequence[str]) -> str:
    """Return the choice that `given` spells, in any letter case."""
    given = {option.lower(): option for option in choices}.get(str(given).lower(), given)
    require_choice(name, given, choices)
    return given


def check_hashing(hash_bits: int, seed: int, invert_hash: int, named_way: str) -> None:
    require_count("hash_bits", hash_bits)
    require_count("seed", seed, least=0)
    if hash_bits > MOST_HASH_BITS:
        refuse(f"hash_bits={hash_bits}", f"Pass at most {MOST_HASH_BITS}, or use {named_way}.")
    if invert_hash != 0:
        refuse(f"invert_hash={invert_hash!r}", f"Leave it out, or use {named_way}, which names every slot.")


def _check_kind(output_kind: str) -> None:
    if choice("output_kind", output_kind, ["Ind", "Bag", "Key", "Bin"]) in ("Key", "Bin"):
        refuse(f"output_kind={output_kind!r}", "Use 'Ind', or number the categories with pandas.factorize.")


def one_hot(column: str, levels: Iterable[Any] = ()) -> Category:
    """Levels that are given go through the reader of cells, so that both are spelt alike."""
    batches = as_table(pd.DataFrame({"level": list(levels)}), ["level"], 1).batches()
    spelt = (key for batch in batches for key in cells.labels(batch, "level").keys)
    return Category(
        column,
        order="met",
        most_levels=NO_LIMIT,
        case_sensitive=True,
        na_may_be_missing=False,
        levels=list(dict.fromkeys(spelt)),
    )


def categorical(
    cols: Any,
    output_kind: str = "Ind",
    max_num_terms: int = 1000000,
    terms: Any = None,
    sort: str = "Occurrence",
    text_key_values: bool = False,
    **kargs: Any,
) -> Transform:
    """Give each value a slot: those of `terms`, or else the first `max_num_terms` that are met."""
    refuse_extras("categorical", kargs)
    _check_kind(output_kind)
    require_count("max_num_terms", max_num_terms)
    levels = () if terms is None else terms.split(",") if isinstance(terms, str) else terms
    by_value = choice("sort", sort, ["Occurrence", "Value"]) == "Value"
    part = Part(one_hot("", levels), limits=[max_num_terms], by_value=by_value)
    return each_column("categorical", cols, (part,))


def categorical_hash(
    cols: Any,
    hash_bits: int = 16,
    seed: int = SEED,
    ordered: bool = True,
    invert_hash: int = 0,
    output_kind: str = "Bag",
    **kargs: Any,
) -> Transform:
    """Hash each value to one of 2**hash_bits slots, the same one as in MicrosoftML."""
    refuse_extras("categorical_hash", kargs)
    _check_kind(output_kind)
    check_hashing(hash_bits, seed, invert_hash, "categorical")
    variant: Any = "microsoftml_ordered" if ordered else "microsoftml"
    feature = HashedCategory("", bits=int(hash_bits), least_rows=0, seed=int(seed), variant=variant)
    return each_column("categorical_hash", cols, (Part(feature),))


def concat(cols: Any, **kargs: Any) -> Transform:
    """Join columns into vectors, given as {new name: [names]} or a list of such dicts."""
    refuse_extras("concat", kargs)
    groups = list(cols) if isinstance(cols, list | tuple) else [cols]
    named = [group if isinstance(group, Mapping) else {"": []} for group in groups]
    sources = {str(name): names_in(group[name]) for group in named for name in group}
    if not all(sources.values()):
        raise SettingsError("concat needs a new name and its columns, as in cols={'features': ['a', 'b']}.")
    return partial(_concat, sources)


def _concat(groups: dict[str, list[str]], schema: Schema) -> Schema:
    return schema | {
        name: tuple(part for source in sources for part in as_vector(look_up(schema, source)))
        for name, sources in groups.items()
    }


def select_columns(cols: Any, **kargs: Any) -> Transform:
    """Keep only these columns."""
    refuse_extras("select_columns", kargs)
    return partial(_choose, names_in(cols), True)


def drop_columns(cols: Any, **kargs: Any) -> Transform:
    """Keep all but these columns."""
    refuse_extras("drop_columns", kargs)
    return partial(_choose, names_in(cols), False)


def _choose(names: list[str], wanted: bool, schema: Schema) -> Schema:
    named = {find_column(name, schema, "The data") for name in names}
    return {name: column for name, column in schema.items() if (name in named) == wanted}


def count_select(cols: Any, count: int = 1, **kargs: Any) -> Transform:
    """Keep the slots that are other than 0 in at least `count` rows."""
    refuse_extras("count_select", kargs)
    require_count("count", count, least=0)
    if isinstance(cols, Mapping):
        refuse("A dict of columns in count_select", "Pass a name or a list of names.")
    return partial(_count_select, names_in(cols), count)


def _count_select(names: list[str], count: int, schema: Schema) -> Schema:
    return schema | {
        name: tuple(replace(part, least_rows=max(count, part.least_rows)) for part in as_vector(schema[name]))
        for name in (find_column(name, schema, "The data") for name in names)
    }


def apply(transforms: Any, columns: Iterable[str], *needed: Any) -> Schema:
    """Return the columns that there are after the transforms. Those in `needed` must be in the data."""
    schema: Schema = {name: name for name in columns}
    if not schema:
        raise DataError("The data has no columns. Check how it was loaded.")
    for name in (name for names in needed if names is not None for name in names_in(names)):
        look_up(schema, name)
    for transform in transforms if isinstance(transforms, list | tuple) else filter(None, [transforms]):
        if not isinstance(transform, partial):
            raise SettingsError(
                f"ml_transforms must list items such as categorical(cols='city'), not {shown(transform)}."
            )
        schema = transform(schema)
    return schema

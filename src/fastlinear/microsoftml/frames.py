"""The DataFrames that scripts pass in and get back."""

import inspect
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy import pyarrow as pa

from fastlinear.base.errors import DataError, DataWarning, SettingsError
from fastlinear.microsoftml.refusals import refuse
from fastlinear.readers.batch import shown
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.tables import Table, open_table
from fastlinear.readers.typed import arrow_table
lazy from fastlinear.model.destinations import check_destination
lazy from fastlinear.model.output import write_rows

type Frame = Any  # a pandas.DataFrame

PACKAGE = str(Path(__file__).parent.parent)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=(PACKAGE,))


def _is_xdf(path: Any) -> bool:
    return os.fspath(path).lower().endswith(".xdf")


def as_frame(data: Any, transform_function: Callable[..., Frame] | None = None) -> Frame:
    """Return a pandas DataFrame whose columns are named by strings and whose rows are numbered from 0."""
    if isinstance(data, str | os.PathLike):
        if _is_xdf(data):
            refuse(
                f"The .xdf file {shown(data, 200)}",
                "Export it to CSV with revoscalepy's rx_data_step, and load that with pandas.read_csv.",
            )
        refuse(f"A path as data ({shown(data, 200)})", "Load it with pandas, or pass it to fastlinear.train.")
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(frame, pd.DataFrame):
        refuse(f"{type(data).__name__} as data", "Pass a pandas DataFrame, as from read_csv or read_sql.")
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1).reset_index(drop=True)
    for name in frame.columns[frame.columns.duplicated()]:
        raise DataError(f"The data has several columns named {shown(name)}. Rename them.")
    return frame if transform_function is None else _transformed(frame, transform_function)


def _transformed(frame: Frame, function: Callable[..., Frame]) -> Frame:
    if not callable(function):
        raise SettingsError(f"transform_function must be a function of a DataFrame, not {shown(function)}.")
    required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
    context = [None] * (len(required) == 2)  # revoscalepy's functions may take one
    result = function(frame.copy(), *context)
    if not isinstance(result, pd.DataFrame):
        raise SettingsError(f"transform_function must return a DataFrame, not a {type(result).__name__}.")
    return as_frame(result)


def as_table(frame: Frame, columns: list[str], n_jobs: int | None) -> Table:
    """Only an empty cell is missing: MicrosoftML takes "NA" and "?" for categories like any other."""
    return open_table(frame[list(dict.fromkeys(columns))], ReadOptions(missing=()), n_jobs=n_jobs).loaded()


def holds_numbers(series: Any) -> bool:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.categories
    kinds = "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"
    return pd.api.types.infer_dtype(series) in kinds


def check_output(path: Any, overwrite: bool) -> None:
    if path is None:
        return
    if not isinstance(path, str | os.PathLike) or _is_xdf(path):
        what = shown(path, 200) if isinstance(path, str | os.PathLike) else type(path).__name__
        refuse(f"output_data={what}", "Name a .csv, .tsv or .parquet file.")
    check_destination(path)
    if Path(path).expanduser().exists() and not overwrite:
        raise SettingsError(f"{shown(path, 200)} exists already. Pass overwrite=True to replace it.")


def deliver(frame: Frame, path: Any) -> Frame:
    if path is not None:
        table = arrow_table(frame)
        write_rows(
            [pa.record_batch([cells.combine_chunks() for cells in table.columns], schema=table.schema)], path
        )
    return frame

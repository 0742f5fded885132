"""Turns the data frames of several libraries into Arrow streams. It imports none of them itself."""

import sys
from typing import Any


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(value: object) -> bool:
    """Return whether `value` is a table. A single column, such as a series of paths, is not."""
    has_columns = any(hasattr(type(value), name) for name in ["columns", "schema"])
    return (
        (has_columns and hasattr(type(value), "__arrow_c_stream__"))
        or _is_instance(value, "polars", "LazyFrame")
        or _is_instance(value, "datasets", "Dataset")
    )


def arrow_stream(frame: Any) -> object:
    """Return a capsule with the rows of `frame` as an Arrow C stream."""
    if _is_instance(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    if _is_instance(frame, "polars", "DataFrame"):
        frame = frame.cast({name: _without_null_type(type) for name, type in frame.schema.items()})
    elif _is_instance(frame, "datasets", "Dataset"):
        frame = _rows_of(frame)
    elif _is_instance(frame, "pandas", "DataFrame"):
        return _pandas_stream(frame)
    return frame.__arrow_c_stream__()


def _without_null_type(type: Any) -> Any:
    """Replace Null with String, because Polars exports Null in a form that Arrow refuses."""
    polars = sys.modules["polars"]
    if isinstance(type, polars.List):
        return polars.List(_without_null_type(type.inner))
    if isinstance(type, polars.Struct):
        return polars.Struct({field.name: _without_null_type(field.dtype) for field in type.fields})
    return polars.String if type == polars.Null else type


def _pandas_stream(frame: Any) -> object:
    # An index without a name holds the row numbers from before a filter or a shuffle.
    if not any(frame.index.names):
        frame = frame.reset_index(drop=True)
    try:
        return frame.__arrow_c_stream__()
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cannot convert the data frame to Arrow: {'. '.join(map(str, error.args))}. "
            "Drop that column, or give it one type, as with astype('string')"
        ) from error


def _rows_of(dataset: Any) -> Any:
    """Return a reader of the rows that `dataset` has after any `select`, `filter` or `shuffle`."""
    if dataset.format["type"] == "custom":
        raise ValueError(
            "the datasets.Dataset has a transform, which shardc would not apply. "
            "Apply it with map(), or remove it with with_format(None)"
        )
    schema = dataset.features.arrow_schema
    tables = dataset.with_format("arrow").iter(batch_size=1024)
    batches = (batch for table in tables for batch in table.cast(schema).to_batches())
    return sys.modules["pyarrow"].RecordBatchReader.from_batches(schema, batches)

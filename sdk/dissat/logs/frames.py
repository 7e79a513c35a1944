"""The rows of Parquet files, data frames and datasets, as plain values. Only reading Parquet imports a library."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from typing import IO, Any

from dissat.errors import InputError, needs_extra
from dissat.reading.exports import export_of
from dissat.reading.objects import listed

_ROWS_AT_ONCE = 256


def parquet_rows(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    with needs_extra("tables"):
        import pyarrow
        from pyarrow.parquet import ParquetFile
    try:
        for batch in ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(_ROWS_AT_ONCE):
            yield from map(plain_row, batch.to_pylist())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"cannot be read as Parquet: {error}") from None


def frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    kind = type(frame)
    if hasattr(kind, "itertuples"):  # pandas.
        if any(name is not None for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        rows = (
            dict(zip(map(str, frame.columns), row, strict=True)) for row in frame.itertuples(index=False, name=None)
        )
    elif hasattr(kind, "iter_rows") or hasattr(kind, "collect"):  # Polars, eager or lazy.
        rows = (frame if hasattr(kind, "iter_rows") else frame.collect()).iter_rows(named=True)
    elif hasattr(kind, "to_pylist"):  # Arrow.
        starts = range(0, len(frame), _ROWS_AT_ONCE)
        rows = (row for start in starts for row in frame.slice(start, _ROWS_AT_ONCE).to_pylist())
    elif isinstance(frame, Mapping):
        raise InputError(f"this dataset has the splits {', '.join(map(str, frame))}; pass one of them")
    else:  # A Hugging Face dataset, whatever form it is set to give.
        rows = frame.with_format(None) if hasattr(kind, "with_format") else frame
    return map(plain_row, rows)


def rows_in_json(record: Any) -> Iterable[Any]:
    """The rows of a frame that pandas saved by columns, as it does by default, or split. Any other record is one."""
    if not isinstance(record, dict) or export_of(record):
        return [record]
    columns, rows = listed(record.get("columns")), listed(record.get("data"))
    if columns and rows and all(len(listed(row)) == len(columns) for row in rows):
        return (dict(zip(map(str, columns), row, strict=True)) for row in rows)
    index: Any = next(iter(record.values()), None)
    is_index = isinstance(index, dict) and index and all(map(str.isdecimal, index))
    if is_index and all(isinstance(cells, dict) and cells.keys() == index.keys() for cells in record.values()):
        return ({name: cells[label] for name, cells in record.items()} for label in index)
    return [record]


def plain_row(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key): _plain(value) for key, value in row.items()}


def _plain(value: Any, depth: int = 0) -> Any:
    if value is None or type(value) in (str, int, bool) or depth > 8:
        return value
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds()} s"
    if hasattr(type(value), "tolist"):  # NumPy's arrays and numbers.
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, dict):  # A column of structs gives each of them every key.
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    return value

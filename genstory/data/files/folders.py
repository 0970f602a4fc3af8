"""A folder of Parquet files, as Arrow walks it: names that start with . or _ hold no rows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genstory.errors import DataError, Notice, listed

_SUFFIXES = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class Folder:
    schema: Any
    pieces: Sequence[Any]  # row groups, each small enough for memory
    notices: Sequence[Notice]

    def read(self, piece: Any, columns: Sequence[str]) -> Any:
        """Without pandas' notes, an index is a column like any other."""
        return piece.to_table(self.schema, columns).to_pandas(ignore_metadata=True)


def open_folder(path: str | os.PathLike[str]) -> Folder:
    import pyarrow as pa
    from pyarrow import dataset, fs

    source, root = os.fspath(path), Path(path).resolve().as_posix()
    options = dataset.FileSystemFactoryOptions(
        root, dataset.HivePartitioning.discover(), exclude_invalid_files=True
    )
    try:
        factory = dataset.FileSystemDatasetFactory(
            fs.LocalFileSystem(),
            fs.FileSelector(root, recursive=True),
            dataset.ParquetFileFormat(),
            options,
        )
        keys = factory.inspect_schemas()[-1]  # of the paths, as in year=2024/
        whole = factory.finish(keys)
        # The first file does not speak for all: another may have more columns, or wider types.
        inside = [file.physical_schema for file in whole.get_fragments()]
        stored = pa.unify_schemas([pa.schema([]), *inside], promote_options="permissive")
        schema = pa.schema([*(field for field in stored if field.name not in keys.names), *keys])
        others = set(dataset.dataset(root, pa.schema([])).files) - set(whole.files)
        notices = _skipped(sorted(map(Path, others)), Path(root), source)
        pieces = [piece for file in whole.get_fragments() for piece in file.split_by_row_group()]
    except (pa.ArrowException, OSError) as error:
        fix = "Remove any damaged file, and give a column the same type in all."
        raise DataError(f"cannot be read: {error}", source=source, fix=fix) from None
    if not whole.files:
        raise DataError(
            "this folder has no Parquet files.", source=source, fix="Name a file in it."
        )
    return Folder(schema, pieces, notices)


def _skipped(others: Sequence[Path], root: Path, source: str) -> list[Notice]:
    """A part that was cut short is no more Parquet to Arrow than a README is."""
    for path in others:
        with path.open("rb") as stream:
            if stream.read(4) == b"PAR1" or path.suffix.lower() in _SUFFIXES:
                message = f"{path.relative_to(root)} is damaged or cut short."
                raise DataError(message, source=source, fix="Write it again, or remove it.")
    names = listed((path.relative_to(root) for path in others), 4)
    messages = [f"Skipped in {source}, as not Parquet: {names}."] if others else []
    if (root / "_delta_log").is_dir():
        messages.append(f"{source} is a Delta table: rows that its log deletes are read too.")
    return [Notice("folder", message) for message in messages]

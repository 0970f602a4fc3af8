"""The file of a saved fit: ArviZ's groups, a group of genstory's own, and a checksum."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError
from genstory.report.saved.plain import Arrays, from_plain, to_plain

FORMAT = 1

_GROUP = "genstory"
_FORMAT_KEY = "genstory_format"
_SEAL = b"\ngenstory sha256 "
_SEAL_SIZE = len(_SEAL) + 64


def packed(idata: xr.DataTree, record: Mapping[str, Any]) -> list[bytes | memoryview]:
    """The file, in parts. The record holds what `to_plain` takes."""
    groups, changes = {}, {}
    for node in idata.subtree:
        groups[node.path], changes[node.path] = _storable(node.to_dataset(inherit=False))
    arrays: Arrays = {}
    whole = to_plain({"fit": record, "changes": changes}, arrays)
    arrays["record"] = np.frombuffer(json.dumps(whole, allow_nan=False).encode(), dtype=np.uint8)
    groups["/"].attrs[_FORMAT_KEY] = FORMAT
    groups[f"/{_GROUP}"] = xr.Dataset(
        {
            name: ([f"{name}_{k}" for k in range(array.ndim)], array)
            for name, array in arrays.items()
        }
    )
    # Made in memory, since HDF5 does not survive a disk that fills up under it.
    contents = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    return [contents, _seal(contents)]


def unpacked(raw: bytes, source: str) -> tuple[xr.DataTree, dict[str, Any]]:
    if raw[-_SEAL_SIZE:] != _seal(memoryview(raw)[:-_SEAL_SIZE]):
        raise _refusal(raw, source)
    if (version := _format_of(raw)) != FORMAT:
        raise _newer(version, source) if version else _refusal(raw, source)
    with xr.open_datatree(io.BytesIO(raw), engine="h5netcdf") as tree:
        groups = {node.path: node.to_dataset(inherit=False).load() for node in tree.subtree}
    arrays = {str(name): array.values for name, array in groups.pop(f"/{_GROUP}").items()}
    whole = from_plain(json.loads(arrays["record"].tobytes()), arrays)
    restored = {name: _restored(group, whole["changes"][name]) for name, group in groups.items()}
    return xr.DataTree.from_dict(restored), whole["fit"]


def _seal(contents: bytes | memoryview) -> bytes:
    return _SEAL + hashlib.sha256(contents).hexdigest().encode()


def _format_of(raw: bytes) -> int | None:
    """0 for a NetCDF file of some other kind; None for one that does not open."""
    import h5py

    try:
        with h5py.File(io.BytesIO(raw), "r") as file:
            return int(np.ravel(file.attrs.get(_FORMAT_KEY, 0))[0])
    except (OSError, KeyError, OverflowError, RuntimeError, TypeError, ValueError):
        return None


def _newer(version: int, source: str) -> GenstoryError:
    message = (
        f"{source} is in format {version}, from a newer genstory; this one reads format {FORMAT}."
    )
    return GenstoryError(message, fix="Upgrade genstory. ArviZ can still open its draws.")


def _refusal(raw: bytes, source: str) -> GenstoryError:
    is_sealed = raw[-_SEAL_SIZE:].startswith(_SEAL)
    version = _format_of(raw) if is_sealed or raw.startswith(b"\x89HDF") else 0
    if version is not None and version > FORMAT:
        return _newer(version, source)
    if version == 0 and not is_sealed:
        return GenstoryError(f"{source} is not a saved fit.", fix="Give a file made by fit.save.")
    message = f"{source} is damaged: it was cut short or changed after it was saved."
    return GenstoryError(message, fix="Copy it again from where it came, or fit the story again.")


def _storable(group: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any]]:
    """The group as NetCDF can hold it, and what it takes to undo that."""
    objects = {
        name: array.values for name, array in group.variables.items() if _is_mixed(array.values)
    }
    changes = {
        "values": objects,
        "attrs": {key: _attribute(value) for key, value in group.attrs.items()},
    }
    stored = _with_values(group, {name: array.astype(str) for name, array in objects.items()})
    holders: list[Any] = [stored, *stored.variables.values()]
    for holder in holders:
        holder.encoding = {}
        holder.attrs = {key: _flat(_attribute(value)) for key, value in holder.attrs.items()}
    return stored, changes


def _is_mixed(values: Array) -> bool:
    return values.dtype.kind == "O" and not all(isinstance(x, str) for x in values.flat)


def _attribute(value: object) -> Any:
    return json.loads(json.dumps(value, default=lambda x: getattr(x, "tolist", x.__str__)()))


def _flat(value: Any) -> Any:
    """NetCDF's attributes are texts, numbers, or lists of texts."""
    is_texts = isinstance(value, list) and value and all(isinstance(x, str) for x in value)
    is_number = type(value) is float or (type(value) is int and abs(value) < 2**63)
    return value if is_texts or is_number or isinstance(value, str) else json.dumps(value)


def _with_values(group: xr.Dataset, values: Mapping[Any, Array]) -> xr.Dataset:
    changed = group.copy()
    for name, array in values.items():
        (changed.coords if name in group.coords else changed)[name] = (group[name].dims, array)
    return changed


def _restored(group: xr.Dataset, changes: Mapping[str, Any]) -> xr.Dataset:
    restored = _with_values(group, changes["values"]).drop_encoding()
    restored.attrs = changes["attrs"]
    return restored

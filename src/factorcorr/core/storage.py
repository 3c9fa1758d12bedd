"""Saving and loading results, without pickle.

A file is an uncompressed zip archive. ``result.json`` holds the format number and the tree of
fields, and each array is an ``.npy`` member beside it. Loading builds only the classes that are
listed here, and takes memory in proportion to the file's size.
"""

import dataclasses
import json
import math
import os
import types
import typing
import zipfile
from enum import Enum
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.coverage import Calm, Coverage, Meetings
from factorcorr.core.decomposition import Decomposition
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.files import atomic_write, read_npy
from factorcorr.core.info import Concern, Finding, Info, RankChoice, Status
from factorcorr.core.inputs import is_a
from factorcorr.core.repair import Repair
from factorcorr.core.stored_checks import check_consistent

#: Raise this when an older release would misread a file. A new field with a default needs no more.
FORMAT = 1

_MANIFEST = "result.json"
_RESULTS = FactorModel, Repair, Decomposition
_PARTS = Calm, Coverage, Entries, FactorForm, Finding, Info, Meetings, RankChoice
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*_RESULTS, *_PARTS)}
_ENUMS = {kind.__name__: kind for kind in (Concern, Status)}


def save(result: FactorModel | Repair | Decomposition, path: str | os.PathLike[str]) -> None:
    """Write a result to a file that `load` reads back. The file is whole or untouched.

    Parameters
    ----------
    result : FactorModel, Repair or Decomposition
    path : path
        Any name will do; ``.fcz`` is the usual ending.
    """
    if not isinstance(result, _RESULTS):
        raise InputError(f"Only a result can be saved, not a {type(result).__name__}.")
    arrays: list[np.ndarray] = []
    manifest = {"factorcorr": FORMAT, "result": _encode(result, arrays)}
    # ZipInfo's fixed date makes equal results give equal files.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that was written by its ``save`` method.

    Nothing in the file is run, so it need not be trusted.

    Parameters
    ----------
    path : path

    Returns
    -------
    FactorModel, Repair or Decomposition

    Raises
    ------
    InputError
        If the file is not a saved result, is damaged, or comes from a newer release.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _Loader(archive, os.fstat(file.fileno()).st_size).result()
        except MemoryError:
            raise
        except Exception as error:
            detail = str(error).rstrip(".")[:200]
            raise InputError(
                f"{os.fspath(path)} cannot be loaded as a factorcorr result: {detail}."
            ) from error


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON, with each of its arrays moved to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if scipy.sparse.issparse(value):
        rows = value.tocsr()
        return {"sparse": _encode((rows.data, rows.indices, rows.indptr, rows.shape), arrays)}
    if is_a(value, "pandas", "Index"):
        from factorcorr.core.stored_labels import take_apart

        return {"labels": _encode(take_apart(value), arrays)}
    name = type(value).__name__
    if isinstance(value, Enum) and name in _ENUMS:
        return {"enum": [name, value.name]}
    if name not in _CLASSES:
        raise TypeError(f"{name} is not among the classes that storage knows.")
    fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return {"object": [name, {field: _encode(item, arrays) for field, item in fields.items()}]}


class _Loader:
    """Reads an archive, and no more bytes from it than it has."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._allowance = archive, size

    def result(self) -> Any:
        manifest = json.loads(self._read(_MANIFEST))
        if (version := manifest["factorcorr"]) != FORMAT:
            raise ValueError(
                f"it has format {version}, and this release reads {FORMAT}. Upgrade factorcorr"
            )
        result = self._decode(manifest["result"])
        if not isinstance(result, _RESULTS):
            raise ValueError("it holds no result")
        check_consistent(result)
        return result

    def _read(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        self._allowance -= max(member.file_size, member.compress_size)
        if member.compress_type != zipfile.ZIP_STORED or self._allowance < 0:
            raise ValueError("its members are compressed or overlap")
        return self._archive.read(member)

    def _decode(self, node: Any) -> Any:
        match node:
            case list():
                return tuple(map(self._decode, node))
            case {"float": str(text)}:
                return float(text)
            case {"array": int(number)}:
                array = read_npy(self._read(f"{number}.npy"))
                return array.astype(array.dtype.newbyteorder("="), order="C")
            case {"sparse": parts}:
                return _sparse(*self._decode(parts))
            case {"labels": parts}:
                from factorcorr.core.stored_labels import put_together

                return put_together(self._decode(parts))
            case {"enum": [name, member]} if name in _ENUMS:
                return _ENUMS[name][member]
            case {"object": [name, dict(fields)]} if name in _CLASSES:
                return _built(_CLASSES[name], {key: self._decode(fields[key]) for key in fields})
            case dict():
                raise ValueError("it holds an object of an unknown kind")
        return node


def _sparse(data: Any, indices: Any, starts: Any, shape: Any) -> Any:
    if data.dtype.kind != "f" or indices.dtype.kind != "i" or starts.dtype.kind != "i":
        raise ValueError("a sparse array has the wrong types")
    if (starts[1:] < starts[:-1]).any():
        raise ValueError("the rows of a sparse array are out of order")
    matrix = scipy.sparse.csr_array((data, indices, starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _built(kind: Any, fields: dict[str, Any]) -> Any:
    annotations = {field.name: field.type for field in dataclasses.fields(kind)}
    for name, value in fields.items():
        if name not in annotations:
            raise ValueError(f"{kind.__name__} has no field {name!r}. Upgrade factorcorr")
        if not _conforms(value, annotations[name]):
            raise ValueError(f"{kind.__name__}.{name} has the wrong type")
    return kind(**fields)


def _conforms(value: Any, annotation: Any) -> bool:
    origin, options = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(_conforms(value, option) for option in options)
    if origin is tuple:
        return isinstance(value, tuple) and all(_conforms(item, options[0]) for item in value)
    if annotation is float:
        return isinstance(value, int | float)
    # Arrays are left to `check_consistent`, which knows their shapes as well.
    return annotation is Any or origin is not None or isinstance(value, annotation)

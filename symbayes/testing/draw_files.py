"""A sampler's draws, from the forms in which samplers give them."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from symbayes.errors import DomainError
from symbayes.model import read_text
from symbayes.model.tokens import as_name

Member = tuple[str, tuple[int, ...]]
"""A name, and indices that count from 1."""

_COLUMN = re.compile(r"([^.\[]+)((?:\.[0-9]{1,9})*|\[[0-9, ]{1,99}\])")
_WARMUP_KEPT = re.compile(r"^#\s*save_warmup\s*=\s*(?:1|true)", re.M)


def chains_of(draws: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[Member, np.ndarray]:
    """For each scalar of a variable that has one of these shapes, its draws by chain."""
    listed = [draws] if isinstance(draws, (str, PathLike)) else draws
    if isinstance(listed, Sequence) and listed and all(isinstance(path, (str, PathLike)) for path in listed):
        return _from_files(listed, shapes)
    variables = getattr(draws, "posterior", draws)
    if not hasattr(variables, "items"):
        raise DomainError(f"draws are an ArviZ object, CmdStan's CSV files or a dict of arrays, not {draws!r:.60}")
    found: dict[Member, np.ndarray] = {}
    for label, values in variables.items():
        if (name := as_name(str(label))) in shapes:
            found.update(_members(name, values, shapes[name]))
    return found


def _members(name: str, values: Any, shape: tuple[int, ...]) -> Iterator[tuple[Member, np.ndarray]]:
    is_labelled = {"chain", "draw"} <= set(getattr(values, "dims", ()))
    try:
        array = np.asarray(values.transpose("chain", "draw", ...) if is_labelled else values, dtype=float)
    except (TypeError, ValueError):
        raise DomainError(f"the draws of {name} are not an array of numbers") from None
    chains = array[None] if array.ndim == len(shape) + 1 else array
    if chains.ndim != len(shape) + 2 or chains.shape[2:] != shape:
        sizes = "".join(f", {size}" for size in shape)
        raise DomainError(f"the draws of {name} have shape {array.shape}, not (chains, draws{sizes}) or (draws{sizes})")
    for place in np.ndindex(shape):
        yield (name, tuple(index + 1 for index in place)), chains[:, :, *place]


def _from_files(paths: Sequence[Any], shapes: Mapping[str, tuple[int, ...]]) -> dict[Member, np.ndarray]:
    chains = [_from_file(path, shapes) for path in paths]
    for path, chain in zip(paths, chains, strict=True):
        if {member: len(column) for member, column in chain.items()} != {m: len(c) for m, c in chains[0].items()}:
            raise DomainError(f"{path} and {paths[0]} differ in their columns or in their number of draws")
    return {member: np.array([chain[member] for chain in chains]) for member in chains[0]}


def _from_file(path: Any, shapes: Mapping[str, tuple[int, ...]]) -> dict[Member, np.ndarray]:
    text = read_text(path)
    header, *lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")] or [""]
    if _WARMUP_KEPT.search(text):
        _, marker, after = text.partition("# Adaptation terminated")
        if not marker:
            raise DomainError(f"{path} holds warm-up draws, and does not mark their end; sample without save_warmup")
        lines = [line for line in after.splitlines() if line.strip() and not line.startswith("#")]
    columns, labels = dict[Member, int](), next(csv.reader([header]), [])
    for place, label in enumerate(labels):
        if (found := _COLUMN.fullmatch(label.strip())) and (name := as_name(found[1])) in shapes:
            indices, shape = tuple(map(int, re.findall("[0-9]+", found[2]))), shapes[name]
            if len(indices) != len(shape) or not all(
                0 < index <= size for index, size in zip(indices, shape, strict=True)
            ):
                raise DomainError(f"{path} has a column {label}, but {name} has shape {shape} and counts from 1")
            columns[name, indices] = place
    if not (lines and columns):
        raise DomainError(f"{path} has no draws of {', '.join(shapes)} in comma-separated columns")
    try:
        table = np.loadtxt(lines, delimiter=",", quotechar='"', ndmin=2, usecols=[*columns.values(), len(labels) - 1])
    except ValueError as error:
        raise DomainError(f"{path} is not a whole table of numbers: {error}") from None
    return dict(zip(columns, table.T, strict=False))

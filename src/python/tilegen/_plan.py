"""Turns the layouts of a product's tensors into launches of the C API, which knows one batch axis.

Every operand is first broadcast to the result's axes. Neighbouring batch axes that all operands walk evenly
become one; one along which B does not move joins the rows, so that a linear layer on
[batch, tokens, features] is a single matrix. Any batch axes left beyond the innermost are looped over.
"""

from __future__ import annotations

import functools
import itertools
import re
from typing import NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._config import Config, native_config
from ._native import InputError
from ._tensors import Layout, common_device, dense_strides, element_bytes, runs_backwards, type_name

# The operands' order. The epilogue's arguments follow.
A, B, C, OUT = range(4)
MATRIX_NAMES = ("a", "b", "c", "out")

# The fields of _Options, not yet named, since a call hashes them.
Options: TypeAlias = tuple[object, ...]


class _Options(NamedTuple):
    dtype: object = None
    out_dtype: object = None
    epilogue: str | None = None
    gated: bool = False
    fast_accum: bool = False
    batch_invariant: bool = False
    trunc_bits: int | None = None
    chunk: int | None = None
    acc_bits: int | None = None
    dl16: bool = False
    accumulate_then_truncate: bool = False
    config: Config | None = None


def plain_options(dtype: object, epilogue: str | None) -> Options:
    return _Options(dtype=dtype, epilogue=epilogue)


class Plan(NamedTuple):
    product: _native._Product
    out: Layout
    # For each launch, how many bytes each operand moves. Empty for a single launch.
    offsets: tuple[tuple[int, ...], ...]


class NeedsDenseCopy(Exception):
    """The operand with this index has strides that the library cannot take."""

    def __init__(self, index: int) -> None:
        self.index = index


class _Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # one for each operand


def _broadcast(name: str, shape: tuple[int, ...], strides: tuple[int, ...], to: tuple[int, ...]) -> list[int]:
    missing = len(to) - len(shape)
    if missing < 0 or any(have not in (1, want) for have, want in zip(shape, to[missing:], strict=True)):
        raise InputError(f"{name} has shape {tuple(shape)}, which does not broadcast to the result's {to}")
    return [0] * missing + [
        stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True)
    ]


def _merged(outer: _Axis, inner: _Axis) -> _Axis | None:
    if inner.extent == 1:
        return outer
    if all(step == inner.extent * stride for step, stride in zip(outer.strides, inner.strides, strict=True)):
        return _Axis(outer.extent * inner.extent, inner.strides)
    return None


def _storage(rows: _Axis, columns: _Axis, operand: int) -> tuple[bool, int] | None:
    """Whether a matrix is stored transposed, and its pitch."""
    if rows.extent * columns.extent == 0:
        return False, max(columns.extent, 1)
    for transposed, outer, inner in ((False, rows, columns), (True, columns, rows)):
        pitch = outer.strides[operand] if outer.extent > 1 else inner.extent
        if (inner.extent == 1 or inner.strides[operand] == 1) and pitch >= inner.extent:
            return transposed, pitch
    return None


def _storages(m: _Axis, n: _Axis, k: _Axis, b_width: int, has_c: bool) -> list[tuple[bool, int] | None]:
    wide = _Axis(b_width, n.strides)  # a gated product's b and c have both halves
    return [
        _storage(m, k, A),
        _storage(k, wide, B),
        _storage(m, wide if has_c else n, C),
        _storage(m, n, OUT),
    ]


def _as_matrix(name: str, layout: Layout, missing_axis: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A vector gains an axis of extent 1, as in numpy.matmul."""
    _, shape, strides, _ = layout
    if not shape:
        raise InputError(f"{name} has no axes; give a vector, a matrix or a batch of matrices")
    if len(shape) > 1:
        return tuple(shape), strides
    return ((1, *shape), (0, *strides)) if missing_axis == 0 else ((*shape, 1), (*strides, 0))


def _types(a: Layout, b: Layout, out: Layout | None, options: _Options) -> tuple[str, str]:
    """Of the multiplication and of the result."""
    if a[0] != b[0]:
        raise InputError(f"a is {a[0]} and b is {b[0]}; convert one, so that they have the same type")
    dtype = a[0] if options.dtype is None else type_name(options.dtype)
    if options.out_dtype is None:
        return dtype, out[0] if out else _native.type_info(a[0] if dtype != "i8" else dtype)[2]
    out_dtype = type_name(options.out_dtype)
    if out_dtype == "tf32":
        raise InputError("out_dtype is tf32, which is only a type to multiply in; use f32")
    if out and out[0] != out_dtype:
        raise InputError(f"out is {out[0]}, but out_dtype is {out_dtype}; leave out_dtype out")
    return dtype, out_dtype


def _narrowing(options: _Options) -> tuple[int, int, int, int, bool]:
    numbers = (options.chunk, options.trunc_bits, options.acc_bits)
    narrows = options.dl16 or any(number is not None for number in numbers)
    order = 2 if options.accumulate_then_truncate else int(narrows)
    return order, options.chunk or 0, options.trunc_bits or 0, options.acc_bits or 0, options.dl16


def _axes(
    names: tuple[str, ...], layouts: list[Layout | None], out_dtype: str, gated: bool
) -> tuple[Layout, list[_Axis], _Axis, _Axis, _Axis, int]:
    """The result's layout; the batch axes, m, n and k with every operand's stride along them; B's width."""
    a, b, c, out = layouts[:4]
    assert a and b
    (*a_batch, m, k), a_strides = _as_matrix("a", a, missing_axis=0)
    (*b_batch, b_height, b_width), b_strides = _as_matrix("b", b, missing_axis=1)
    shapes = f"a has shape {tuple(a[1])} and b has shape {tuple(b[1])}"
    if k != b_height:
        raise InputError(f"{shapes}: a's {k} columns must match b's {b_height} rows")
    try:
        batch = np.broadcast_shapes(a_batch, b_batch)
    except ValueError:
        raise InputError(f"{shapes}, whose batch axes do not broadcast") from None
    if gated and b_width % 2:
        raise InputError(f"b has {b_width} columns, and a gated product needs two halves")
    n = b_width // 2 if gated else b_width

    matrix = ((m,) if len(a[1]) > 1 else ()) + ((n,) if len(b[1]) > 1 else ())
    shape = batch + matrix
    if out and out[1] != shape:
        raise InputError(f"out has shape {tuple(out[1])}, and the result has shape {shape}")
    if c and gated:
        matrix = (*matrix[:-1], b_width)
    if c and matrix and c[1][-len(matrix) :] != matrix:
        raise InputError(
            f"c has shape {tuple(c[1])} and must end in {matrix}; add a row or a column with an epilogue"
        )
    out = out or (out_dtype, shape, dense_strides(shape), a[3])

    strides = [
        [*_broadcast("a", tuple(a_batch), a_strides[:-2], batch), a_strides[-2], 0, a_strides[-1]],
        [*_broadcast("b", tuple(b_batch), b_strides[:-2], batch), 0, b_strides[-1], b_strides[-2]],
    ]
    for index, layout in enumerate([c or out, out, *layouts[4:]], start=C):
        whole = batch + matrix if index == C else shape
        walk = _broadcast(names[index], layout[1], layout[2], whole) if layout else [0] * len(shape)
        if len(a[1]) == 1:
            walk.insert(len(batch), 0)
        if len(b[1]) == 1:
            walk.append(0)
        strides.append([*walk, 0])
    *batch_axes, m_axis, n_axis, k_axis = map(_Axis, (*batch, m, n, k), zip(*strides, strict=True))
    return out, batch_axes, m_axis, n_axis, k_axis, b_width


def _merge_batch_axes(axes: list[_Axis]) -> list[_Axis]:
    if any(axis.extent == 0 for axis in axes):
        return [_Axis(0, (0,) * len(axes[0].strides))]
    merged: list[_Axis] = []
    for axis in (axis for axis in axes if axis.extent != 1):
        if merged and (both := _merged(merged[-1], axis)):
            merged[-1] = both
        else:
            merged.append(axis)
    return merged


def _arg(name: str, layout: Layout | None, index: int, axes: tuple[_Axis, ...]) -> _native._Arg:
    if layout is None:
        return name, None, (), ()
    shape = tuple(axis.extent if axis.strides[index] else 1 for axis in axes)
    return name, layout[0], shape, tuple(axis.strides[index] for axis in axes)


def _unusable(index: int, out: Layout) -> Exception:
    if index != OUT:
        return NeedsDenseCopy(index)
    return InputError(
        f"out has shape {tuple(out[1])} and strides {out[2]}; its rows or its columns must be contiguous, "
        "run forwards and not overlap"
    )


@functools.lru_cache(maxsize=4096)
def plan(given: tuple[Layout | None, ...], arg_names: tuple[str, ...], unnamed_options: Options) -> Plan:
    options = _Options._make(unnamed_options)
    names = MATRIX_NAMES + arg_names
    # An empty array's strides mean nothing, and NumPy makes them 0.
    layouts = [(x[0], x[1], dense_strides(x[1]), x[3]) if x and 0 in x[1] else x for x in given]
    a, b, c, out = layouts[:4]
    assert a and b
    common_device(names, layouts)
    if unused := set(arg_names) - set(re.findall(r"\w+", options.epilogue or "")):
        raise TypeError(f"{min(unused)!r} is not an option of matmul, and no epilogue uses it")
    dtype, out_dtype = _types(a, b, out, options)
    out, batch_axes, m, n, k, b_width = _axes(names, layouts, out_dtype, options.gated)
    layouts[OUT] = out

    batch_axes = _merge_batch_axes(batch_axes)
    if batch_axes and batch_axes[-1].strides[B] == 0:
        rows = _merged(batch_axes[-1], m)
        if rows and all(_storages(rows, n, k, b_width, c is not None)):
            m, batch_axes = rows, batch_axes[:-1]
    storages = _storages(m, n, k, b_width, c is not None)
    if not storages[OUT] or any(
        axis.extent and not axis.strides[OUT] for axis in batch_axes if 0 not in out[1]
    ):
        raise _unusable(OUT, out)
    for index, layout in enumerate(layouts):
        if layout and (runs_backwards(layout) or (index < OUT and not storages[index])):
            raise _unusable(index, out)

    *outer_axes, batch = batch_axes or [_Axis(1, (0,) * len(layouts))]
    arg_axes = (m, n) if batch.extent == 1 else (batch, m, n)
    product = _native.product(
        (m.extent, b_width, k.extent, batch.extent),
        tuple(
            (*storage, stride) for storage, stride in zip(storages, batch.strides, strict=False) if storage
        ),
        (dtype, a[0], c[0] if c else out_dtype, out_dtype),
        (options.epilogue, options.gated, options.fast_accum, options.batch_invariant),
        _narrowing(options),
        tuple(_arg(names[index], layouts[index], index, arg_axes) for index in range(OUT + 1, len(names))),
        native_config(options.config),
    )
    return Plan(product, out, _offsets(outer_axes, layouts))


def _offsets(axes: list[_Axis], layouts: list[Layout | None]) -> tuple[tuple[int, ...], ...]:
    if not axes:
        return ()
    strides = np.array([axis.strides for axis in axes]) * [element_bytes(x) if x else 0 for x in layouts]
    positions = np.array(list(itertools.product(*(range(axis.extent) for axis in axes))))
    return tuple(map(tuple, (positions @ strides).tolist()))

"""The product."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from . import _native
from ._config import Config
from ._devices import Device, run
from ._native import InputError
from ._plan import OUT, C, NeedsDenseCopy, Options, Plan, plan
from ._tensors import Framework, Operand, byte_span, describe, epilogue_argument, tensor_framework

Array = TypeVar("Array")


def matmul(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    out: Array | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    epilogue: str | None = None,
    gated: bool = False,
    dtype: object = None,
    out_dtype: object = None,
    fast_accum: bool = False,
    batch_invariant: bool = False,
    trunc_bits: int | None = None,
    chunk: int | None = None,
    acc_bits: int | None = None,
    dl16: bool = False,
    accumulate_then_truncate: bool = False,
    config: Config | None = None,
    device: Device = "auto",
    **args: Any,
) -> Array:
    """Returns epilogue(alpha * a @ b + beta * c), as an array of a's kind. Shapes follow numpy.matmul.

    Args:
        out: takes the result. It may be c.
        beta: 1 if c is given.
        epilogue: an expression of `acc` and of `args`, such as "gelu(acc + bias)".
        gated: b holds two halves along its columns, which the epilogue sees as `acc0` and `acc1`.
            So does c.
        dtype: the type to which f32 inputs are rounded for the multiplication, such as "tf32".
        out_dtype: by default the inputs' type; bf16 for fp8 and i32 for i8.
        fast_accum: leave fp8 sums in the tensor core's short accumulator.
        batch_invariant: a row's bits depend neither on the number of rows nor on tuning.
        trunc_bits, chunk, acc_bits, dl16, accumulate_then_truncate: emulate a narrow accumulator.
        device: where host arrays are multiplied: "auto", "sim", a Simulator or a GPU's number.
        args: the epilogue's arguments: numbers, or arrays that broadcast to the result.
    """
    args = {name: epilogue_argument(name, value) for name, value in args.items()}
    if c is not None:
        tensor_framework("c", c)
    elif beta:
        raise InputError(f"beta is {beta}, but there is no c")
    if out is not None:
        tensor_framework("out", out).check_writable(out)
    tensor_framework("b", b)
    framework = tensor_framework("a", a)

    options = (
        dtype,
        out_dtype,
        epilogue,
        gated,
        fast_accum,
        batch_invariant,
        trunc_bits,
        chunk,
        acc_bits,
        dl16,
        accumulate_then_truncate,
        config,
    )
    operands, (product, out_layout, offsets) = _prepare(
        [a, b, c, out, *args.values()], tuple(args), options, framework
    )
    if out is None:
        out = framework.empty(a, out_layout[1], out_layout[0])
        operands[OUT] = made = framework.describe(out)
        if made[1] and made[1][0] != out_layout[0]:  # JAX makes f32 when asked for f64
            raise InputError(f"a {type(a).__name__} of type {out_layout[0]} could not be made; set out_dtype")
    c_scale = float(c is not None) if beta is None else beta

    def launch(values: list[Any], place: _native._Place, stream: int) -> None:
        if not offsets:
            _native.multiply(product, alpha, c_scale, values, place, stream)
        for offset in offsets:
            _native.multiply(product, alpha, c_scale, list(map(operator.add, values, offset)), place, stream)

    run(launch, operands, (OUT,), out_layout[3], device, framework)
    return out


def _prepare(
    values: list[Any], arg_names: tuple[str, ...], options: Options, framework: Framework
) -> tuple[list[Operand], Plan]:
    """Plans the product, with a dense copy in place of each input that cannot be read where it lies."""
    operands = describe(values, framework)
    copied: set[int] = set()
    while True:
        try:
            planned = plan(tuple([operand[1] for operand in operands]), arg_names, options)
            if values[OUT] is not None:
                _check_overlap(operands)
            return operands, planned
        except NeedsDenseCopy as need:
            assert need.index not in copied, "a dense copy is always usable"
            copied.add(need.index)
            owner = tensor_framework("an input", values[need.index])
            operands[need.index] = owner.describe(owner.dense_copy(values[need.index]))


def _check_overlap(operands: Sequence[Operand]) -> None:
    out_address, out_layout, _ = operands[OUT]
    assert out_layout
    written = byte_span(out_address, out_layout)
    for index, (address, layout, _) in enumerate(operands):
        if layout and index != OUT and (index, address, layout) != (C, out_address, out_layout):
            read = byte_span(address, layout)
            if max(read.start, written.start) < min(read.stop, written.stop):
                raise NeedsDenseCopy(index)

"""PyTorch operators for autograd, autocast, torch.compile and CUDA graphs, and a drop-in Linear."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad, profiler
from torch.compiler import is_compiling

from . import _devices, _matmul, _native, _plan
from ._tensors import HOST, Layout, type_name

__all__ = ["Linear", "fused_matmul", "linear", "matmul", "replace_linears"]

Module = TypeVar("Module", bound=torch.nn.Module)

# Defined with Library, whose calls cost the host less than custom_op's.
_library = torch.library.Library("tilegen", "DEF")
_library.define("matmul(Tensor a, Tensor b) -> Tensor")
_library.define("linear(Tensor input, Tensor weight, Tensor? bias) -> Tensor")
_library.define(
    "fused_matmul(Tensor a, Tensor b, str epilogue, str names, Tensor[] tensors, float[] scalars, "
    "bool gated, ScalarType? out_dtype) -> Tensor"
)
_matmul_op = torch.ops.tilegen.matmul.default
_linear_op = torch.ops.tilegen.linear.default
_fused_matmul_op = torch.ops.tilegen.fused_matmul.default

_WIDER_OUTPUT = {
    torch.int8: torch.int32,
    torch.float8_e4m3fn: torch.bfloat16,
    torch.float8_e5m2: torch.bfloat16,
}
_ADD_BIAS = "acc + bias"
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_is_tracing = getattr(torch._C, "_is_tracing", lambda: False)  # TorchScript is being removed
# What Inductor's own code allocates with. It skips the dispatcher too.
_empty_on_current_gpu = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)


def _precision(a: Tensor) -> str | None:
    """f32 products follow PyTorch's own switch for tf32."""
    if a.dtype is not torch.float32 or not a.is_cuda:
        return None
    settings = torch.backends.cuda.matmul
    # Reading the old switch is an error once the new one, from PyTorch 2.9, has been set.
    allowed = (
        settings.fp32_precision == "tf32"
        if hasattr(torch.backends, "fp32_precision")
        else settings.allow_tf32
    )
    return "tf32" if allowed else None


# The product; the result's shape, strides, type and GPU; and the place. A plain tuple unpacks fastest.
_Prepared: TypeAlias = tuple[
    "_native._Product", Sequence[int], Sequence[int], torch.dtype, int, "_native._Place"
]


@functools.lru_cache(maxsize=4096)
def _prepare(is_linear: bool, precision: str | None, *facts: Any) -> _Prepared | None:
    """None unless the product is one launch on the tensors as they lie. Each tensor has five facts.

    No kernel is kept here: the library picks it at each call, by the addresses' alignment and the tuning.
    """
    layouts: list[Layout] = []
    try:
        for first in range(0, len(facts), 5):
            dtype, shape, strides, device, negated = facts[first : first + 5]
            if negated or device.type not in ("cuda", "cpu"):
                return None
            home = device.index if device.type == "cuda" else HOST
            layouts.append((type_name(dtype), shape, strides, home))
        a, b, *bias = layouts
        if is_linear:
            if len(b[1]) != 2:
                return None
            b = (b[0], b[1][::-1], b[2][::-1], b[3])
        options = _plan.plain_options(precision, _ADD_BIAS if bias else None)
        product, out, offsets = _plan.plan((a, b, None, None, *bias), ("bias",) if bias else (), options)
    except (_native.InputError, _plan.NeedsDenseCopy):
        return None
    place = _devices.place_without_copies(out[3])
    if offsets or place is None:
        return None
    return product, out[1], out[2], _WIDER_OUTPUT.get(facts[0], facts[0]), out[3], place


def _run_prepared(a: Tensor, b: Tensor, bias: Tensor | None, is_linear: bool) -> Tensor | None:
    """One look-up, one allocation and one launch. None leaves the call, and its errors, to tilegen.matmul."""
    try:
        addresses: list[Any] = [a.data_ptr(), b.data_ptr(), 0, 0]
        dtype = a.dtype
        facts: tuple[Any, ...] = (
            is_linear, _precision(a) if dtype is torch.float32 else None,
            dtype, a.shape, a.stride(), a.device, a.is_neg(),
            b.dtype, b.shape, b.stride(), b.device, b.is_neg(),
        )  # fmt: skip
        if bias is not None:
            addresses.append(bias.data_ptr())
            facts += (bias.dtype, bias.shape, bias.stride(), bias.device, bias.is_neg())
    except RuntimeError:  # sparse, nested and wrapped tensors have no address or no shape
        return None
    if addresses.count(0) > 2:  # empty and meta tensors, and the zeros that autograd does not store
        return None
    prepared = _prepare(*facts)
    if prepared is None:
        return None
    product, shape, strides, dtype, gpu, place = prepared
    if gpu != HOST and _empty_on_current_gpu and gpu == torch._C._cuda_getDevice():
        result = _empty_on_current_gpu(shape, strides, dtype)
    else:
        result = a.new_empty_strided(shape, strides, dtype=dtype)
    addresses[3] = result.data_ptr()
    stream = 0 if gpu == HOST else torch._C._cuda_getCurrentRawStream(gpu)
    _native.multiply(product, 1.0, 0.0, addresses, place, stream)
    return result


def _run_matmul(a: Tensor, b: Tensor) -> Tensor:
    if (result := _run_prepared(a, b, None, False)) is not None:
        return result
    return _matmul.matmul(a, b, dtype=_precision(a))


def _run_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if (result := _run_prepared(input, weight, bias, True)) is not None:
        return result
    if bias is None:
        return _matmul.matmul(input, weight.t(), dtype=_precision(input))
    return _matmul.matmul(input, weight.t(), dtype=_precision(input), epilogue=_ADD_BIAS, bias=bias)


def _run_fused_matmul(
    a: Tensor,
    b: Tensor,
    epilogue: str,
    names: str,
    tensors: list[Tensor],
    scalars: list[float],
    gated: bool,
    out_dtype: torch.dtype | None,
) -> Tensor:
    args: dict[str, Any] = dict(zip(names.split(), [*tensors, *scalars], strict=True))
    return _matmul.matmul(
        a, b, epilogue=epilogue, gated=gated, dtype=_precision(a), out_dtype=out_dtype, **args
    )


def _fake_product(a: Tensor, b: Tensor, gated: bool = False, out_dtype: torch.dtype | None = None) -> Tensor:
    torch._check(a.dtype == b.dtype, lambda: f"a is {a.dtype} and b is {b.dtype}")
    torch._check(
        a.shape[-1] == b.shape[-2 if b.ndim > 1 else 0],
        lambda: f"a of shape {a.shape} cannot be multiplied by b of shape {b.shape}",
    )
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = [b.shape[-1] // 2 if gated else b.shape[-1]] if b.ndim > 1 else []
    return a.new_empty(
        (*batch, *a.shape[-2:-1], *columns), dtype=out_dtype or _WIDER_OUTPUT.get(a.dtype, a.dtype)
    )


def _fake_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _fake_product(input, weight.t())


def _fake_fused_matmul(a: Tensor, b: Tensor, *options: Any) -> Tensor:
    *_, gated, out_dtype = options
    return _fake_product(a, b, gated, out_dtype)


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    first, second, *rest = inputs
    ctx.save_for_backward(first, second)
    ctx.bias = next(((bias.shape, bias.dtype) for bias in rest if bias is not None), None)


def _product_gradients(ctx: Any, a: Tensor, b: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
    a_shape, b_shape = a.shape, b.shape
    if b.ndim == 1:
        b, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.ndim == 1:
        a, grad = a.unsqueeze(0), grad.unsqueeze(-2)
    if b.ndim == 2:  # one product sums over the batch, in the accumulator
        a, grad = a.flatten(0, -2), grad.flatten(0, -2)
    a_grad = b_grad = None
    if ctx.needs_input_grad[0]:
        a_grad = _matmul_op(grad, b.mT).sum_to_size(a.shape).reshape(a_shape)
    if ctx.needs_input_grad[1]:
        # A transposed b is a view of a weight, whose gradient should have the weight's layout.
        b_grad = _matmul_op(grad.mT, a).mT if b.stride(-2) == 1 else _matmul_op(a.mT, grad)
        b_grad = b_grad.sum_to_size(b.shape).reshape(b_shape)
    return a_grad, b_grad


def _matmul_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
    a, b = ctx.saved_tensors
    return _product_gradients(ctx, a, b, grad)


def _linear_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    input, weight = ctx.saved_tensors
    input_grad, weight_grad = _product_gradients(ctx, input, weight.t(), grad)
    bias_grad = grad.sum_to_size(ctx.bias[0]).to(ctx.bias[1]) if ctx.needs_input_grad[2] else None
    return input_grad, None if weight_grad is None else weight_grad.t(), bias_grad


def _refuse_backward(ctx: Any, grad: Tensor) -> None:
    raise NotImplementedError("fused_matmul has no backward pass; train with tilegen.torch.matmul or linear")


for _op, _run, _fake, _backward, _setup in (
    (_matmul_op, _run_matmul, _fake_product, _matmul_backward, _save_operands),
    (_linear_op, _run_linear, _fake_linear, _linear_backward, _save_operands),
    (_fused_matmul_op, _run_fused_matmul, _fake_fused_matmul, _refuse_backward, None),
):
    _library.impl(_op, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(_op, _fake, lib=_library)
    torch.library.register_autograd(_op, _backward, setup_context=_setup, lib=_library)


def _autocast(tensor: Tensor) -> Tensor:
    device = "cuda" if tensor.is_cuda else "cpu"
    if torch.is_autocast_enabled(device) and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16):
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor


class _Product(torch.autograd.Function):
    """Gives the operators' gradients to a result that was made without them."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, made: tuple[Tensor, bool]) -> Tensor:
        result, ctx.is_linear = made  # in a tuple, or autograd would take it for an input
        _save_operands(ctx, (a, b, bias), result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.is_linear:
            return *_linear_backward(ctx, grad), None
        return *_matmul_backward(ctx, grad), None, None


def _multiply(a: Tensor, b: Tensor, bias: Tensor | None, is_linear: bool) -> Tensor:
    """The dispatcher costs more than the launch, so it is skipped where nothing could tell."""
    observed = (
        is_compiling()  # first, so that the compiler does not trace the rest
        or type(a) not in _PLAIN_TYPES
        or type(b) not in _PLAIN_TYPES
        or (bias is not None and type(bias) not in _PLAIN_TYPES)
        or _is_torch_function_mode_enabled()
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
    )
    if observed or _is_any_autocast_enabled():
        a, b = _autocast(a), _autocast(b)
    result = None if observed else _run_prepared(a, b, bias, is_linear)
    if result is None:
        return _linear_op(a, b, bias) if is_linear else _matmul_op(a, b)
    if torch.is_grad_enabled() and (
        a.requires_grad or b.requires_grad or (bias is not None and bias.requires_grad)
    ):
        return _Product.apply(a, b, bias, (result, is_linear))
    return result


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """torch.matmul."""
    return _multiply(a, b, None, False)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch.nn.functional.linear, with the bias added in the product's kernel."""
    return _multiply(input, weight, bias, True)


def fused_matmul(
    a: Tensor,
    b: Tensor,
    epilogue: str,
    *,
    gated: bool = False,
    out_dtype: torch.dtype | None = None,
    **args: Tensor | float,
) -> Tensor:
    """tilegen.matmul with an epilogue, as an operator that torch.compile can trace. It has no gradient."""
    tensors = {name: value for name, value in args.items() if isinstance(value, Tensor)}
    scalars = {name: float(value) for name, value in args.items() if not isinstance(value, Tensor)}
    names = " ".join([*tensors, *scalars])
    result: Tensor = _fused_matmul_op(
        _autocast(a),
        _autocast(b),
        epilogue,
        names,
        [*tensors.values()],
        [*scalars.values()],
        gated,
        out_dtype,
    )
    return result


class Linear(torch.nn.Linear):
    """torch.nn.Linear, with the same constructor and state_dict."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def replace_linears(model: Module) -> Module:
    """Turns every torch.nn.Linear of a model into ours, in place, and returns the model.

    Parameters, ties and hooks are kept. Subclasses have their own forward and are left alone.
    """
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = Linear
    return model

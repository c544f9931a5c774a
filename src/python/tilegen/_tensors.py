"""Reads any framework's tensors as an address and a layout, and makes new ones of the same kind."""

import functools
import importlib
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._native import InputError

HOST = -1

# Type, shape, strides in elements, and the GPU's number or HOST. These are plain tuples, because every call
# builds several and hashes them.
Layout: TypeAlias = tuple[str, tuple[int, ...], tuple[int, ...], int]
# An address and a layout, or a scalar and None; then whatever keeps the memory alive.
Operand: TypeAlias = tuple[Any, Layout | None, object]

_ARRAY_TYPE_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "tf32": "float32",
    "f32": "float32",
    "f64": "float64",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
}


@functools.cache
def type_name(dtype: Any) -> str:
    """Our name for a type given as text, or as any framework's dtype."""
    if not isinstance(dtype, str):
        is_torch = type(dtype).__module__ == "torch"
        dtype = str(dtype).removeprefix("torch.") if is_torch else np.dtype(dtype).name
    name = _native.type_info(dtype)[0]
    if name == "bool":
        raise InputError("no kernel reads or writes bool; convert the array to int8")
    return name


def element_bytes(layout: Layout) -> int:
    return _native.type_info(layout[0])[1]


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))


def byte_span(address: int, layout: Layout) -> range:
    """The addresses from a tensor's first byte to its last. No stride may be negative."""
    _, shape, strides, _ = layout
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    return range(address, address if 0 in shape else address + (last + 1) * element_bytes(layout))


def runs_backwards(layout: Layout) -> bool:
    return any(extent > 1 and stride < 0 for extent, stride in zip(layout[1], layout[2], strict=True))


class Framework:
    """Any producer of DLPack tensors, such as JAX. Its stream is unknown, so it is asked to order its work
    before the legacy default stream, and we wait for ours to finish."""

    knows_stream = False

    def stream(self, gpu: int) -> int:
        return 0

    def describe(self, tensor: Any) -> Operand:
        kind, number = tensor.__dlpack_device__()
        if kind in (1, 3):  # kDLCPU, kDLCUDAHost
            device, capsule = HOST, tensor.__dlpack__()
        elif kind in (2, 13):  # kDLCUDA, kDLCUDAManaged. DLPack calls the legacy default stream 1.
            device, capsule = number, tensor.__dlpack__(stream=self.stream(number) or 1)
        else:
            raise InputError(f"a tensor is on DLPack device type {int(kind)}; move it to CUDA or the host")
        address, dtype, shape, strides = _native.read_dlpack(capsule)
        return address, (dtype, shape, strides or dense_strides(shape), device), capsule

    def check_writable(self, tensor: Any) -> None:
        """Readies a tensor of the caller's to take a result."""

    def as_numbers(self, tensor: Any) -> Any:
        """A mask's bytes are 0 and 1."""
        is_mask = getattr(tensor, "dtype", None) == np.bool_ and hasattr(tensor, "view")
        return tensor.view(np.int8) if is_mask else tensor

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise InputError(f"cannot make a {type(like).__name__} for the result; pass one as out=")
        namespace, name = like.__array_namespace__(), _ARRAY_TYPE_NAMES[dtype]
        return namespace.empty(shape, dtype=getattr(namespace, name, name), device=like.device)

    def dense_copy(self, tensor: Any) -> Any:
        raise InputError(
            f"a {type(tensor).__name__} has strides that cannot be used, or overlaps out; pass a dense copy"
        )


class _NumPy(Framework):
    """Not through DLPack, by which NumPy exports neither read-only arrays nor those of ml_dtypes."""

    def describe(self, tensor: Any) -> Operand:
        dtype = type_name(tensor.dtype)
        if not self._is_addressable(tensor):
            tensor = self.dense_copy(tensor)
        strides = tuple(stride // tensor.itemsize for stride in tensor.strides)
        return tensor.ctypes.data, (dtype, tensor.shape, strides, HOST), tensor

    @staticmethod
    def _is_addressable(tensor: Any) -> bool:
        return bool(tensor.dtype.isnative and tensor.flags.aligned)

    def check_writable(self, tensor: Any) -> None:
        if not (tensor.flags.writeable and self._is_addressable(tensor)):
            raise InputError("an output must be writable, aligned and in this machine's byte order")

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        name = _ARRAY_TYPE_NAMES[dtype]
        if hasattr(np, name):
            return np.empty(shape, name)
        try:
            return np.empty(shape, getattr(importlib.import_module("ml_dtypes"), name))
        except ImportError:
            raise InputError(f"NumPy has no {name}; install ml_dtypes, or pass out_dtype='f32'") from None

    def dense_copy(self, tensor: Any) -> Any:
        return np.array(tensor, tensor.dtype.newbyteorder("="), order="C")


class _CuPy(Framework):
    knows_stream = True

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def stream(self, gpu: int) -> int:
        with self._cupy.cuda.Device(gpu):
            return int(self._cupy.cuda.get_current_stream().ptr)

    def describe(self, tensor: Any) -> Operand:
        with tensor.device:
            return super().describe(tensor)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self._cupy.empty(shape, _ARRAY_TYPE_NAMES[dtype])

    def dense_copy(self, tensor: Any) -> Any:
        with tensor.device:
            return tensor.copy(order="C")


class _Torch(Framework):
    """Reads tensors directly, at a fraction of the cost of their __dlpack__."""

    knows_stream = True

    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def stream(self, gpu: int) -> int:
        # What torch.cuda.current_stream(gpu).cuda_stream gives, without making a Stream object.
        stream: int = self._torch._C._cuda_getCurrentRawStream(gpu)
        return stream

    def describe(self, tensor: Any) -> Operand:
        if tensor.requires_grad and self._torch.is_grad_enabled():
            raise InputError("a tensor requires a gradient; use tilegen.torch, or torch.no_grad()")
        if not (tensor.is_cuda or tensor.is_cpu):
            raise InputError(f"a tensor is on {tensor.device}; move it to CUDA or the CPU")
        if tensor.is_neg():  # its memory holds the negatives of its values
            tensor = tensor.resolve_neg()
        address = tensor.data_ptr()
        if not address and tensor.numel():
            raise InputError(f"a {type(tensor).__name__} has no memory of its own; pass a plain tensor")
        return address, (type_name(tensor.dtype), tensor.shape, tensor.stride(), tensor.get_device()), tensor

    def check_writable(self, tensor: Any) -> None:
        if tensor.is_neg():
            raise InputError("an output is a negated view; call resolve_neg() on it")
        self._torch.autograd.graph.increment_version(tensor)

    def as_numbers(self, tensor: Any) -> Any:
        return tensor.view(self._torch.int8) if tensor.dtype is self._torch.bool else tensor

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(self._torch, _ARRAY_TYPE_NAMES[dtype]))

    def dense_copy(self, tensor: Any) -> Any:
        return tensor.clone(memory_format=self._torch.contiguous_format)


@functools.cache
def framework_of(kind: type) -> Framework | None:
    """None for a scalar."""
    if issubclass(kind, numbers.Real | np.generic):
        return None
    if issubclass(kind, np.ndarray):
        return _NumPy()
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kind, torch.Tensor):
        return _Torch(torch)
    if cupy and issubclass(kind, cupy.ndarray):
        return _CuPy(cupy)
    if hasattr(kind, "__dlpack__"):
        return Framework()
    raise TypeError(f"expected an array or a number, not a {kind.__name__}; convert it with numpy.asarray")


def tensor_framework(name: str, tensor: Any) -> Framework:
    framework = None if tensor is None else framework_of(tensor.__class__)
    if framework is None:
        raise TypeError(f"{name} must be an array, not {tensor!r}")
    return framework


def epilogue_argument(name: str, value: Any) -> Any:
    try:
        framework = framework_of(value.__class__)
    except TypeError:
        raise TypeError(
            f"{name} is not an option, so it must be an array or a number for the epilogue, not {value!r:.40}"
        ) from None
    return framework.as_numbers(value) if framework else value


def describe(values: Sequence[Any], lead: Framework) -> list[Operand]:
    """None counts as the scalar 0. Work is ordered with the lead framework's stream alone."""
    operands: list[Operand] = []
    for value in values:
        framework = None if value is None else framework_of(value.__class__)
        if framework is None:
            operands.append((0 if value is None else float(value), None, None))
            continue
        operands.append(operand := framework.describe(value))
        if type(framework) is not type(lead) and operand[1] and operand[1][3] != HOST:
            raise InputError(
                f"a {type(value).__name__} on a GPU is among another library's arrays; use from_dlpack on it"
            )
    return operands


def common_device(names: Sequence[str], layouts: Sequence[Layout | None]) -> int:
    devices = {name: layout[3] for name, layout in zip(names, layouts, strict=True) if layout}
    if len(set(devices.values())) > 1:
        places = (f"{name} on {'the host' if at == HOST else f'GPU {at}'}" for name, at in devices.items())
        raise InputError(f"the tensors are on different devices ({', '.join(places)}); move them to one")
    return next(iter(devices.values()), HOST)

"""Kernels written in the .tile language."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, overload

from . import _native
from ._config import Config, native_config, number_of
from ._devices import Device, run
from ._native import InputError
from ._tensors import HOST, common_device, describe, runs_backwards, tensor_framework


class Kernel:
    """A kernel from the text of a .tile file. It is built for each device on first use there.

    Args:
        defines: values for the kernel's compile-time parameters.
        file_name: for messages.
        device: where host arrays are worked on, as in `matmul`.
    """

    def __init__(
        self,
        text: str,
        defines: Mapping[str, int | float | str] | None = None,
        *,
        config: Config | None = None,
        device: Device = "auto",
        file_name: str = "<kernel>",
    ) -> None:
        pairs = tuple(
            (name, str(int(x) if isinstance(x, bool) else x)) for name, x in (defines or {}).items()
        )
        self._source = (text, file_name, pairs, native_config(config))
        self._device = device
        self._built: dict[_native._Place, _native._Kernel] = {}

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        defines: Mapping[str, int | float | str] | None = None,
        *,
        config: Config | None = None,
        device: Device = "auto",
    ) -> Kernel:
        text = Path(path).read_text(encoding="utf-8")
        return cls(text, defines, config=config, device=device, file_name=os.fspath(path))

    def _for(self, place: _native._Place) -> _native._Kernel:
        return self._built.get(place) or self._built.setdefault(place, _native.kernel(*self._source, place))

    @overload
    def emit(self, format: Literal["ir", "ptx", "cuda", "llvm"]) -> str: ...
    @overload
    def emit(self, format: Literal["cubin"]) -> bytes: ...
    def emit(self, format: str) -> str | bytes:
        """One stage of the kernel. Needs no GPU."""
        data = _native.emit(
            self._for(HOST), number_of("format", format, ("ir", "ptx", "cuda", "llvm", "cubin"))
        )
        return data if format == "cubin" else data.decode()

    def __call__(self, outputs: Mapping[str, Any], /, **inputs: Any) -> None:
        """Launches the kernel: `kernel({"d": d}, a=a, b=b)`. `outputs` holds every array that it writes."""
        if repeated := outputs.keys() & inputs.keys():
            raise TypeError(f"{min(repeated)!r} is given twice; an array that is also written is an output")
        frameworks = [tensor_framework(name, output) for name, output in outputs.items()]
        for framework, output in zip(frameworks, outputs.values(), strict=True):
            framework.check_writable(output)
        if not frameworks:
            raise TypeError("no output is given; call a kernel as kernel({'d': d}, a=a, b=b)")
        for name, value in inputs.items():
            if value is None:
                raise TypeError(f"{name} must be an array or a number, not None")

        names, values = [*outputs, *inputs], [*outputs.values(), *inputs.values()]
        operands = describe(values, frameworks[0])
        args: list[_native._Arg] = []
        for name, (_, layout, _) in zip(names, operands, strict=True):
            if layout and runs_backwards(layout):
                raise InputError(f"{name} has the strides {layout[2]}, and none may be negative; pass a copy")
            args.append((name, *layout[:3]) if layout else (name, None, (), ()))

        def launch(values: list[Any], place: _native._Place, stream: int) -> None:
            kernel = self._for(place)
            if written := inputs.keys() & _native.written(kernel):
                raise InputError(f"the kernel writes {min(written)}; give it among the outputs")
            _native.launch(kernel, tuple(args), values, place, stream)

        home = common_device(names, [operand[1] for operand in operands])
        run(launch, operands, range(len(outputs)), home, self._device, frameworks[0])

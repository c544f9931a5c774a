"""Where work runs. Tensors on a GPU are used in place; those on the host go to a GPU or to the simulator."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._native import InputError
from ._tensors import HOST, Framework, Layout, Operand, byte_span, element_bytes


class SimulatorWarning(UserWarning):
    """Work went to the simulator because there is no GPU."""


class SimulatorStats(NamedTuple):
    launches: int
    instructions: int
    global_read_bytes: int
    global_written_bytes: int
    shared_accesses: int
    bank_conflicts: int


class Simulator:
    """Runs kernels' PTX on the CPU, on host arrays. Pass it as `device=`.

    `progress` is called during long launches with the fraction done and the seconds left.
    """

    def __init__(
        self,
        card: str | None = None,
        *,
        seed: int = 0,
        sm_count: int = 0,
        max_steps: int = 0,
        progress: Callable[[float, float], None] | None = None,
    ) -> None:
        self._handle = _native.simulator(card, seed, max_steps, sm_count, progress)

    @property
    def stats(self) -> SimulatorStats:
        """Totals over the launches so far."""
        return SimulatorStats(*_native.simulator_stats(self._handle))


Device: TypeAlias = Literal["auto", "sim"] | int | Simulator
# Takes each operand's address or number, the place and the stream.
Launch: TypeAlias = Callable[[list[Any], "_native._Place", int], None]


def _warn_if_long(fraction: float, seconds_left: float) -> None:
    if seconds_left > 120:
        message = "the simulator needs minutes or more for this launch; use a GPU or smaller sizes"
        warnings.warn(message, SimulatorWarning, stacklevel=1)


@functools.cache
def _shared_simulator() -> Simulator:
    return Simulator(progress=_warn_if_long)


@functools.cache
def _automatic_device() -> int | Simulator:
    try:
        _native.check_gpu()
    except _native.UnavailableError as error:
        warnings.warn(
            f"running in tilegen's simulator, which is slow: {error}", SimulatorWarning, stacklevel=1
        )
        return _shared_simulator()
    return 0


def _device_for_host_tensors(device: Device) -> int | Simulator:
    if isinstance(device, Simulator) or (isinstance(device, int) and device >= 0):
        return device
    if device == "sim":
        return _shared_simulator()
    if device == "auto":
        return _automatic_device()
    raise InputError(f"device is {device!r}; use 'auto', 'sim', a Simulator or a GPU's number")


def place_without_copies(home: int) -> _native._Place | None:
    """Where tensors on `home` are used as they lie, with the automatic device. None if they are copied."""
    if home != HOST:
        return home
    device = _automatic_device()
    return device._handle if isinstance(device, Simulator) else None


def run(
    launch: Launch,
    operands: Sequence[Operand],
    outputs: Collection[int],
    home: int,
    device: Device,
    framework: Framework,
) -> None:
    """Launches on tensors that lie on `home`. `outputs` has the indices of those that may be written."""
    values = [operand[0] for operand in operands]
    if home != HOST:
        if device != "auto" and device != home:
            raise InputError(
                f"the tensors are on GPU {home}, but device is {device!r}; move them, or leave it out"
            )
        stream = framework.stream(home)
        launch(values, home, stream)
        if not framework.knows_stream:
            _native.synchronize(home, stream)
        return
    place = _device_for_host_tensors(device)
    if isinstance(place, Simulator):
        launch(values, place._handle, 0)
        return
    with _mirrored(operands, place) as mirrors:
        launch([mirrors.get(index, value) for index, value in enumerate(values)], place, 0)
        _native.synchronize(place, 0)
        for index in outputs:
            address, layout, _ = operands[index]
            if layout and index in mirrors:
                _copy_back(address, layout, place, mirrors[index])


@contextlib.contextmanager
def _mirrored(operands: Sequence[Operand], gpu: int) -> Iterator[dict[int, int]]:
    """Copies host tensors to the GPU, and gives their addresses there. Those that overlap still do."""
    spans = {
        index: byte_span(address, layout) for index, (address, layout, _) in enumerate(operands) if layout
    }
    regions: list[tuple[range, list[int]]] = []
    for index, span in sorted(spans.items(), key=lambda item: item[1].start):
        if span and regions and span.start < regions[-1][0].stop:
            last, members = regions.pop()
            regions.append((range(last.start, max(last.stop, span.stop)), [*members, index]))
        elif span:
            regions.append((span, [index]))

    mirrors: dict[int, int] = {}
    with contextlib.ExitStack() as cleanup:
        for region, members in regions:
            skew = region.start % 16  # keeps every member's alignment
            memory = _native.allocate(gpu, skew + len(region))
            cleanup.callback(_native.free, gpu, memory)
            _native.upload(gpu, memory + skew, region.start, len(region))
            mirrors |= {index: memory + skew + spans[index].start - region.start for index in members}
        yield mirrors


def _copy_back(address: int, layout: Layout, gpu: int, mirror: int) -> None:
    """Writes only the elements that changed: another thread may own the gaps between rows."""
    size, item = len(byte_span(address, layout)), element_bytes(layout)
    fetched = np.empty(size, np.uint8)
    _native.download(gpu, fetched.ctypes.data, mirror, size)

    def elements(memory: Any) -> Any:
        return np.ndarray(layout[1], f"u{item}", memory, strides=[stride * item for stride in layout[2]])

    old, new = elements((ctypes.c_char * size).from_address(address)), elements(fetched)
    np.copyto(old, new, where=old != new)

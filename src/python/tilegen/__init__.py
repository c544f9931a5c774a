"""Tensor-core kernels, written and compiled at run time. PyTorch operators are in `tilegen.torch`."""

from . import _installation, _native
from ._config import Config
from ._devices import Simulator, SimulatorStats, SimulatorWarning
from ._installation import doctor
from ._kernel import Kernel
from ._matmul import matmul
from ._native import Error, InputError, UnavailableError

__all__ = [
    "Config",
    "Error",
    "InputError",
    "Kernel",
    "Simulator",
    "SimulatorStats",
    "SimulatorWarning",
    "UnavailableError",
    "doctor",
    "matmul",
]
__version__ = _native.version

_installation.suggest_pip_nvrtc()

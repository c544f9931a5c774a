"""What is installed beside the package."""

import importlib.util
from pathlib import Path

from . import _native


def suggest_pip_nvrtc() -> None:
    """Tells the library of the NVRTC in NVIDIA's wheels, which lies outside the loader's search path."""
    nvidia = importlib.util.find_spec("nvidia")
    for folder in (nvidia and nvidia.submodule_search_locations) or ():
        for file in Path(folder).glob("*/lib/libnvrtc.so.[0-9][0-9]"):
            _native.suggest_nvrtc(bytes(file))


def doctor() -> dict[str, str]:
    """Describes the driver, NVRTC, LLVM and the cache; for each that is unusable, the cause and the cure."""
    report = {}
    for component, name in enumerate(("driver", "nvrtc", "llvm", "cache")):
        try:
            report[name] = _native.probe(component)
        except _native.Error as error:
            report[name] = f"unavailable: {error}"
    return report

"""The choices that a caller may take away from the library."""

import os
from dataclasses import dataclass
from typing import Literal

from ._native import InputError


def number_of(what: str, value: object, choices: tuple[object, ...]) -> int:
    """The value of a C enum whose members are `choices`."""
    if value not in choices:
        raise InputError(f"{what} is {value!r}; use one of {', '.join(map(repr, choices))}")
    return choices.index(value)


@dataclass(frozen=True, kw_only=True)
class Config:
    """How a product or kernel is built, as `tg_config` in tilegen.h. Whatever is left None is chosen."""

    arch: str | None = None
    tuning: str | os.PathLike[str] | None = None
    backend: Literal["ptx", "cuda", "llvm"] = "ptx"
    recipe: Literal["simt", "wmma", "mma", "wgmma"] | None = None
    tile: tuple[int, int, int] | None = None
    warps: tuple[int, int] | None = None
    frag_depth: int | None = None
    stages: int | None = None
    cluster: tuple[int, int] | None = None
    split_k: int | None = None
    tile_group: int | None = None
    swap: bool | None = None
    ping_pong: bool | None = None
    stream_k: bool | None = None
    dependent_launch: bool | None = None
    line_info: bool = False

    def __post_init__(self) -> None:
        for name in ("tile", "warps", "cluster"):  # a list cannot be hashed
            if isinstance(sizes := getattr(self, name), list):
                object.__setattr__(self, name, tuple(sizes))


def _sizes(what: str, sizes: tuple[int, ...] | None, count: int) -> tuple[int, ...]:
    if sizes is not None and len(sizes) != count:
        raise InputError(f"{what} is {sizes!r}; give a tuple of {count} numbers")
    return sizes or (0,) * count


def native_config(config: Config | None) -> tuple[object, ...]:
    config = config or Config()
    toggles = ("swap", "ping_pong", "stream_k", "dependent_launch")
    return (
        config.arch,
        config.tuning and os.fspath(config.tuning),
        number_of("backend", config.backend, ("ptx", "cuda", "llvm")),
        number_of("recipe", config.recipe, (None, "simt", "wmma", "mma", "wgmma")),
        _sizes("tile", config.tile, 3),
        _sizes("warps", config.warps, 2),
        config.frag_depth or 0,
        config.stages or 0,
        _sizes("cluster", config.cluster, 2),
        config.split_k or 0,
        config.tile_group or 0,
        *(number_of(name, getattr(config, name), (None, True, False)) for name in toggles),
        config.line_info,
    )

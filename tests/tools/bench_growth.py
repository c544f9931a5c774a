"""Processor time and peak memory of the command line as each input grows tenfold from its usual size.

Usage: bench_growth.py TILEGEN

A run on the least input is subtracted, so that start-up does not hide the growth.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TILEGEN = Path(sys.argv[1]).resolve()
RUNS = 5
GEN = ["gen", "--arch", "sm_90a", "--emit", "ptx"]
HEAD = """tilegen 1
kernel long
tensor X: f32[n]
launch warps 1
grid 1
let x0 = load(X[0 +: 32], row_layout(1, 32, 1))
"""


def tile_lines(count):
    lines = "".join(f"let x{i + 1} = x{i} * x0 + {i}.5\n" for i in range(count))
    Path("long.tile").write_text(f"{HEAD}{lines}store(X[0 +: 32], x{count})\n")
    return [*GEN, "long.tile"]


def tile_loops(count):
    loops = "".join(f"for i in 0..n {{\nx = x * x0 + {i}.5\n}}\n" for i in range(count))
    Path("loops.tile").write_text(f"{HEAD}var x = x0\n{loops}store(X[0 +: 32], x)\n")
    return [*GEN, "loops.tile"]


def epilogue_terms(count):
    terms = " + ".join(f"acc * {i}.5" for i in range(count))
    return [*GEN, "--dtype", "bf16", "--epilogue", terms]


def tuning_lines(count):
    line = "NVIDIA H100, 132 SMs, sm_90a, ptx | bf16 n=4096 k=4096 | m={} | recipe=wgmma\n"
    Path("tuning.txt").write_text("tilegen tuning 1\n" + "".join(line.format(m + 1) for m in range(count)))
    return [*GEN, "--dtype", "bf16", "-m", "1", "-n", "4096", "-k", "4096", "--tuning", "tuning.txt"]


def simulated_rows(count):
    np.save("a.npy", np.ones((count, 64), np.float16))
    np.save("b.npy", np.ones((64, 64), np.float16))
    return ["run", "a.npy", "b.npy", "-o", "d.npy", "--device", "sim", "--tile", "64x64x64"]


def cache_files(count):
    for index in range(count):
        Path(f"{index:032x}.kernel").write_bytes(bytes(1000))
    return ["cache", "ls"]


def measure(arguments):
    """Milliseconds and MiB: the least of a few runs. GNU time keeps Python's own memory out of the peak."""
    results = []
    for _ in range(RUNS):
        command = ["time", "--format=%M", "--output=peak", TILEGEN, *arguments]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, f"{arguments} failed"
        results.append((1e3 * (usage.ru_utime + usage.ru_stime), int(Path("peak").read_text()) / 1024))
    return np.min(results, axis=0)


SIZES = {
    tile_lines: (200, 2000, 20000),
    tile_loops: (20, 200, 2000),
    epilogue_terms: (10, 100),
    tuning_lines: (200, 2000, 20000),
    simulated_rows: (256, 2560, 25600),
    cache_files: (100, 1000, 10000),
}
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["TILEGEN_CACHE_DIR"] = folder
    for make, sizes in SIZES.items():
        least = measure(make(1))
        for size in sizes:
            ms, mib = measure(make(size)) - least
            print(f"{make.__name__:15} {size:6} {ms:8.1f} ms {mib:7.1f} MiB", flush=True)

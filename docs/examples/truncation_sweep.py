"""Plots how a product's error grows as the accumulator loses bits, in both orders of narrowing.

Usage: python3 truncation_sweep.py [--tilegen PATH] [-k 1024] [-o sweep.svg]
It prints the figures as CSV. The plot needs Matplotlib.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ORDERS = ("truncate-then-accumulate", "accumulate-then-truncate")


def sweep(tilegen: str, k: int, all_bits: range) -> dict[str, list[float]]:
    """The relative RMS error against f64, for each order and each number of bits."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=(32, k)).astype("f2"), random.normal(size=(k, 32)).astype("f2")
    exact = a.astype("f8") @ b.astype("f8")
    errors: dict[str, list[float]] = {order: [] for order in ORDERS}
    with tempfile.TemporaryDirectory() as folder:
        a_file, b_file, d_file = (Path(folder, f"{name}.npy") for name in "abd")
        np.save(a_file, a)
        np.save(b_file, b)
        for order in ORDERS:
            for bits in all_bits:
                flags = ["--out-dtype", "f32", "--trunc-bits", str(bits), f"--{order}"]
                done = subprocess.run(
                    [tilegen, "run", a_file, b_file, "-o", d_file, *flags], capture_output=True
                )
                if done.returncode:
                    raise SystemExit(done.stderr.decode())
                errors[order].append(float(np.linalg.norm(np.load(d_file) - exact) / np.linalg.norm(exact)))
    return errors


def plot(path: str, k: int, all_bits: range, errors: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for order, marker in zip(ORDERS, "os", strict=True):
        axes.semilogy(all_bits, errors[order], marker=marker, label=order)
    axes.set(xlabel="bits removed from f32", ylabel="relative RMS error", xticks=all_bits)
    axes.set_title(f"Normal f16 inputs, K = {k}, chunks of 16")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilegen", default="tilegen", help="the command's path")
    parser.add_argument("-k", type=int, default=1024, help="the length of each sum")
    parser.add_argument("--step", type=int, default=2, help="bits between points")
    parser.add_argument("-o", "--output", help="the plot's file, such as sweep.svg")
    options = parser.parse_args()
    all_bits = range(0, 23, options.step)
    errors = sweep(options.tilegen, options.k, all_bits)
    print("trunc_bits", *ORDERS, sep=",")
    for bits, *row in zip(all_bits, *errors.values(), strict=True):
        print(bits, *(f"{error:.3g}" for error in row), sep=",")
    if options.output:
        plot(options.output, options.k, all_bits, errors)


if __name__ == "__main__":
    main()

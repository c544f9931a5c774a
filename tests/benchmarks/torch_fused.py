"""Times fused bf16 kernels beside PyTorch's, by graph replay over buffers that exceed L2."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.functional import gelu, linear, silu
from torch_timing import Run, check_replay

import tilegen.torch as tt

COMPILED = "torch.compile max-autotune"


class Case(NamedTuple):
    title: str
    operations: int
    launches: int  # at least so many in a graph, so that it lasts some milliseconds
    make_inputs: Callable
    # Each name's function, and the one whose result on f32 inputs it must match. The first is the baseline.
    contenders: dict[str, tuple[Callable, Callable]]


def from_pytorch(function):
    # This benchmark makes its own graphs.
    compiled = torch.compile(function, mode="max-autotune-no-cudagraphs", fullgraph=True, dynamic=False)
    return {"eager PyTorch": (function, function), COMPILED: (compiled, function)}


def swiglu(run):
    m, n, k = (64, 128, 64) if run.small else (2048, 28672, 4096)

    def eager(x, weight):
        gate, up = linear(x, weight).chunk(2, dim=-1)
        return silu(gate) * up

    def fused(x, weight):
        return tt.fused_matmul(x, weight.t(), "silu(acc0) * acc1", gated=True)

    return Case(
        f"SwiGLU, {m} x {n} x {k}",
        2 * m * n * k,
        4,
        lambda: (run.normal(m, k), run.normal(n, k, scale=k**-0.5)),
        {
            "tilegen, fused": (fused, eager),
            "tilegen, the product alone": (tt.linear, linear),
            "PyTorch, the product alone": (linear, linear),
            **from_pytorch(eager),
        },
    )


def residual(run):
    m, n, k = (64, 128, 64) if run.small else (8192, 3072, 768)

    def eager(x, weight, bias, skip):
        return gelu(linear(x, weight, bias)) + skip

    def fused(x, weight, bias, skip):
        return tt.fused_matmul(x, weight.t(), "gelu(acc + bias) + residual", bias=bias, residual=skip)

    return Case(
        f"Bias, GELU and residual, {m} x {n} x {k}",
        2 * m * n * k,
        32,
        lambda: (run.normal(m, k), run.normal(n, k, scale=k**-0.5), run.normal(n), run.normal(m, n)),
        {"tilegen, fused": (fused, eager), **from_pytorch(eager)},
    )


def bias_gelu(run):
    m, n, k = (64, 128, 64) if run.small else (8192, 3072, 768)

    def eager(x, weight, bias):
        return gelu(linear(x, weight, bias))

    def eager_tanh(x, weight, bias):
        return gelu(linear(x, weight, bias), approximate="tanh")

    def fused(function, x, weight, bias):
        return tt.fused_matmul(x, weight.t(), f"{function}(acc + bias)", bias=bias)

    def cublaslt(x, weight, bias):
        return torch._addmm_activation(bias, x, weight.t(), use_gelu=True)

    return Case(
        f"Bias and GELU, {m} x {n} x {k}",
        2 * m * n * k,
        32,
        lambda: (run.normal(m, k), run.normal(n, k, scale=k**-0.5), run.normal(n)),
        {
            "tilegen, gelu": (partial(fused, "gelu"), eager),
            "tilegen, gelu_tanh": (partial(fused, "gelu_tanh"), eager_tanh),
            "cuBLASLt, fused (tanh)": (cublaslt, eager_tanh),
            **from_pytorch(eager),
        },
    )


CASES = {case.__name__: case for case in (swiglu, residual, bias_gelu)}


def checked_replay(run, ring, launches, function, reference):
    def work():
        results = [None] * len(ring)  # kept, so that the outputs rotate too
        for index in range(launches):
            results[index % len(ring)] = function(*ring[index % len(ring)])
        return results

    function(*ring[0])
    replay, results = run.capture(work)
    check_replay(replay, results[-1], reference(*(x.float() for x in ring[-1])))
    return replay


def measure(run, make_case):
    case = make_case(run)
    ring = [case.make_inputs()]
    l2_bytes = 0 if run.small else torch.cuda.get_device_properties(0).L2_cache_size
    copies = max(2, math.ceil(2 * l2_bytes / sum(x.nbytes for x in ring[0])))
    ring += [case.make_inputs() for _ in range(copies - 1)]
    launches = copies * (1 if run.small else math.ceil(case.launches / copies))

    print(f"\n{case.title}")
    replays = {}
    for name, functions in case.contenders.items():
        if name == COMPILED and run.options.no_compile:
            continue
        if replay := run.attempt(f"{case.title}: {name}", checked_replay, run, ring, launches, *functions):
            replays[name] = replay
    times = run.medians(run.replay_us, replays)
    baseline = times.get(next(iter(case.contenders)), math.nan)
    for name, graph_us in times.items():
        us, ratio = graph_us / launches, graph_us / baseline
        print(f"  {name:32} {us:9.1f} us {case.operations / us / 1e6:6.0f} TFLOP/s {ratio:6.2f} x the first")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    run = Run(parser, CASES)
    for part in run.parts:
        run.attempt(part, measure, run, CASES[part])
    run.finish()


if __name__ == "__main__":
    main()

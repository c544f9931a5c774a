"""What the PyTorch benchmarks share: checks, CUDA graphs and interleaved rounds."""

import gc
import statistics
import sys
import time
import traceback
import warnings

import torch

import tilegen

ROUNDS = 9


class Run:
    """One run of a benchmark. A rehearsal uses host tensors, the simulator and no graphs."""

    def __init__(self, parser, parts):
        parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}; by default all")
        parser.add_argument("--small", action="store_true", help="rehearse at small sizes with no GPU")
        self.options = parser.parse_args()
        if unknown := set(self.options.parts) - set(parts):
            parser.error(f"there is no part called {min(unknown)}")
        self.parts = self.options.parts or list(parts)
        self.small = self.options.small
        if not self.small and not torch.cuda.is_available():
            print("skipped, since there is no GPU")
            sys.exit(77)
        self.device = "cpu" if self.small else "cuda"
        self.failures = []
        warnings.simplefilter("ignore", tilegen.SimulatorWarning)
        sys.stdout.reconfigure(line_buffering=True)
        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        card = "A rehearsal, whose times mean nothing" if self.small else torch.cuda.get_device_name()
        print(f"{card}; PyTorch {torch.__version__}")

    def attempt(self, name, function, *args):
        """Reports a failure and goes on, so that it hides no other result."""
        try:
            return function(*args)
        except Exception:
            print(f"FAILED: {name}\n{traceback.format_exc(limit=-3)[-1500:]}")
            self.failures.append(name)
            return None

    def finish(self):
        sys.exit(f"failed: {', '.join(self.failures)}" if self.failures else 0)

    def normal(self, *shape, scale=1.0):
        return (torch.randn(shape, device=self.device) * scale).bfloat16()

    def wait(self):
        if not self.small:
            torch.cuda.synchronize()

    def capture(self, work):
        """Gives a function that replays `work`, which must have run before, and what `work` returned."""
        if self.small:
            kept = work()
            return lambda: [old.copy_(new) for old, new in zip(kept, work(), strict=True)], kept
        # A stream of its own, since a graph that is freed may take its stream's cuBLAS workspace with it.
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.wait()
        with torch.cuda.stream(stream):
            work()
        self.wait()
        gc.disable()  # freeing an old graph would spoil the capture
        try:
            with torch.cuda.graph(graph, stream=stream):
                kept = work()
        finally:
            gc.enable()
        return graph.replay, kept

    def host_us(self, work, wait=False):
        self.wait()
        start = time.perf_counter()
        work()
        if wait:
            self.wait()
        return 1e6 * (time.perf_counter() - start)

    def replay_us(self, replay):
        if self.small:
            return self.host_us(replay)
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        replay()  # keeps the GPU busy while the host submits the timed one
        start.record()
        replay()
        stop.record()
        stop.synchronize()
        return 1000 * start.elapsed_time(stop)

    def medians(self, measure, contenders, rounds=ROUNDS):
        """Each round measures every contender, since a card's speed drifts with its temperature."""
        times, names = {name: [] for name in contenders}, list(contenders)
        for number in range(1 if self.small else rounds):
            for turn in range(len(names)):
                name = names[(turn + number) % len(names)]
                times[name].append(measure(contenders[name]))
        return {name: statistics.median(values) for name, values in times.items()}


def check(got, wanted, tolerance=0.01):
    """Gives the relative RMS error. The second test finds a few wrong elements among many right ones."""
    if got.shape != wanted.shape:
        raise AssertionError(f"the shape is {got.shape}, not {wanted.shape}")
    wanted = wanted.detach().float()
    errors, scale = (got.detach().float() - wanted).abs(), wanted.square().mean().sqrt()
    rms = float(errors.square().mean().sqrt() / scale)
    worst = float((errors / (wanted.abs() + scale)).max())
    if not (rms <= tolerance and worst <= 6 * tolerance):
        raise AssertionError(f"wrong result: the relative error is {rms:.3g} RMS and {worst:.3g} at worst")
    return rms


def check_replay(replay, result, wanted, tolerance=0.01):
    result.fill_(torch.nan)
    replay()
    return check(result, wanted, tolerance)

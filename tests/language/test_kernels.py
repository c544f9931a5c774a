"""Kernels that no recipe writes: operands in every swizzle, and mistakes that only the simulator can find."""

import itertools
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

TILEGEN = Path(sys.argv.pop(1)).resolve()
HEAD = "tilegen 1\nkernel k\ntensor X: f32[64, 64]\ntensor Y: f32[64, 64]\ngrid 1\n"

READ_BACK = """launch warps 4
shared s: f32[64, 64]
copy(s, X[:, :])
sync()
{}
sync()
store(X[:, :], 2 * load(Y[:, :], row_layout(64, 64, 4)))
"""

FETCH_BACK = """launch warps 4
pipe p: stages 1{} {{ a: f32[64, 64] }}
store(Y[:, :], load(X[:, :], row_layout(64, 64, 4)))
sync()
copy(acquire(p).a, Y[:, :])
commit(p)
store(X[:, :], 2 * load(wait(p).a, row_layout(64, 64, 4)))
release(p)
"""

SKIP = """launch warps 3
pipe p: stages 1, tma {{ a: f32[32, 64] }}
role loader: warps 1 {{
    for i in 0..2 {{
        copy(acquire(p).a, Y[32 * i +: 32, :])
        commit(p)
    }}
}}
role team: warps 2, teams 2 {{
    skip(p, team)
    when {0} {{ turn_wait() }}
    let stage = wait(p)
    when {0} {{ turn_pass() }}
    store(X[32 * team +: 32, :], 2 * load(stage.a, row_layout(32, 64, 4)))
    release(p)
}}
"""

# The filling role meets the others at its first inner loop, which it reaches only if there is a round.
LATE_FILL = """scalar rounds: i32
launch warps 6, cluster [{0}, 1]
pipe p: stages 2, tma {{ a: f32[16, 64] }}
role filler: warps 2 {{
    for round in 0..rounds {{
        for i in 2 * round..2 * round + 2 {{
            multicast(acquire(p).a, Y[16 * i +: 16, :])
            commit(p)
        }}
    }}
    for i in 2 * rounds..4 {{
        multicast(acquire(p).a, Y[16 * i +: 16, :])
        commit(p)
    }}
}}
role reader: warps 4 {{
    for i in 0..4 {{
        let twice = 2 * load(wait(p).a, row_layout(16, 64, 4))
        release(p)
        if cluster_row() == 0 {{ store(X[16 * i +: 16, :], twice) }}
    }}
}}
"""


class Kernels(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def simulate(self, kernel: Path, flags: str) -> subprocess.CompletedProcess[str]:
        command = [str(TILEGEN), "run", str(kernel), "--device", "sim", *flags.split()]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def check_pair(self, form: str, sound: str, spoiled: str, report: str) -> None:
        x = np.arange(4096, dtype=np.float32).reshape(64, 64)
        np.save(self.folder / "x.npy", x)
        kernel = self.folder / "k.tile"
        for seed in range(10):
            flags = f"--arg X=x.npy --arg Y=x.npy --out X=twice.npy --sim-seed {seed}"
            kernel.write_text(HEAD + form.format(sound))
            done = self.simulate(kernel, flags)
            self.assertEqual(done.returncode, 0, done.stderr)
            np.testing.assert_array_equal(np.load(self.folder / "twice.npy"), 2 * x)
            kernel.write_text(HEAD + form.format(spoiled))
            self.assertRegex(self.simulate(kernel, flags).stderr, report)

    def test_reading_what_tma_stored_is_reported(self) -> None:
        sound = "store(Y[:, :], load(s, row_layout(64, 64, 4)))"
        self.check_pair(READ_BACK, sound, "copy(Y[:, :], s)\ncopy_wait(0)", "race at global address")

    def test_tma_reading_what_was_stored_is_reported(self) -> None:
        self.check_pair(FETCH_BACK, "", ", tma", "missing proxy fence at global address")

    def test_skipping_without_turns_is_reported_under_every_schedule(self) -> None:
        self.check_pair(SKIP, "true", "false", "race |nothing has written")

    def test_a_filling_role_finds_the_pipe_ready_however_often_it_loops(self) -> None:
        x = np.arange(4096, dtype=np.float32).reshape(64, 64)
        np.save(self.folder / "x.npy", x)
        kernel = self.folder / "k.tile"
        for blocks, rounds, seed in itertools.product((1, 2), range(3), range(3)):
            kernel.write_text(HEAD + LATE_FILL.format(blocks))
            flags = f"--arg X=x.npy --arg Y=x.npy --arg rounds={rounds} --out X=twice.npy --sim-seed {seed}"
            done = self.simulate(kernel, flags)
            self.assertEqual(done.returncode, 0, done.stderr)
            np.testing.assert_array_equal(np.load(self.folder / "twice.npy"), 2 * x)

    def test_operands_of_every_swizzle_and_major(self) -> None:
        random = np.random.default_rng(0)
        # Rows of 16, 32, 64 and 128 bytes, and several of each side by side.
        widths = [(8, 0), (24, 0), (16, 0), (32, 16), (32, 0), (64, 32), (64, 0), (128, 64)]
        depths = [(16, 0), (32, 16), (32, 0), (64, 32), (64, 0), (96, 32)]
        for seed, (trans_a, trans_b, (n, n_margin)) in enumerate(itertools.product([0, 1], [0, 1], widths)):
            k, k_margin = depths[seed % len(depths)]
            down, across, tma = random.integers([1, 1, 0], [5, 3, 4])
            depth = k + k_margin
            a = random.integers(-3, 4, (64 * down, 3 * depth)).astype(np.float16)
            b = random.integers(-3, 4, (3 * depth, n * across + n_margin)).astype(np.float16)
            np.save(self.folder / "a.npy", a.T.copy() if trans_a else a)
            np.save(self.folder / "b.npy", b.T.copy() if trans_b else b)
            flags = (
                f"--arg A=a.npy --arg B=b.npy --out D=d.npy --sim-seed {seed} -DN={n} -DK={k} "
                f"-DN_MARGIN={n_margin} -DK_MARGIN={k_margin} -DTRANS_A={trans_a} -DTRANS_B={trans_b} "
                f"-DTMA={min(tma, 1)} -DDOWN={down} -DACROSS={across}"
            )
            done = self.simulate(Path(__file__).resolve().with_name("operands.tile"), flags)
            self.assertEqual(done.returncode, 0, flags + done.stderr)
            used = np.arange(3 * depth) % depth >= k_margin
            wanted = a[:, used].astype(float) @ b[used, n_margin:].astype(float)
            np.testing.assert_array_equal(np.load(self.folder / "d.npy"), wanted, flags)


unittest.main()

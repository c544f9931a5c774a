"""`tilegen run` against NumPy."""

import io
import itertools

import numpy as np
from harness import DEVICE, ROOT, CommandTest, integers, main


class Products(CommandTest):
    def test_real_values(self):
        random = np.random.default_rng(0)
        a, b = random.normal(size=(70, 200)).astype("f2"), random.normal(size=(200, 88)).astype("f2")
        self.save(a=a, b=b)
        np.testing.assert_allclose(self.multiply(), a.astype("f8") @ b.astype("f8"), rtol=1e-3, atol=1e-3)

    def test_transposes(self):
        a, b, c = integers(9, 24), integers(24, 17), integers(9, 17)
        for chosen in itertools.product((False, True), repeat=4):
            flags = [f"--trans-{name}" for name, on in zip("abcd", chosen, strict=True) if on]
            with self.subTest(flags):
                stored = [x.T.copy() if on else x for x, on in zip((a, b, c, a @ b + c), chosen, strict=True)]
                self.save(a=stored[0], b=stored[1], c=stored[2])
                self.assert_same(self.multiply("-c", "c.npy", *flags), stored[3])

    def test_types_and_their_default_outputs(self):
        a, b = integers(20, 32, dtype="f4"), integers(32, 16, dtype="f4")
        self.save(a=a, b=b)
        outputs = {"f16": "f2", "bf16": "f4", "tf32": "f4", "f32": "f4", "f64": "f8", "e4m3": "f4"}
        for dtype, output in {**outputs, "e5m2": "f4", "i8": "i4"}.items():
            with self.subTest(dtype):
                self.assert_same(self.multiply("--dtype", dtype), a @ b, output)

    def test_files_are_rounded_to_the_type(self):
        self.save(a=np.full((16, 8), 1 + 3 * 2**-12, "f4"), b=np.ones((8, 16), "f4"))
        for dtype, wanted in {"f32": 8.005859375, "tf32": 8.0078125, "f16": 8.0078125, "bf16": 8}.items():
            self.assertEqual(set(self.multiply("--dtype", dtype, "--out-dtype", "f32").flat), {wanted})

    def test_check_allows_either_side_of_a_tf32_tie(self):
        self.save(a=np.full((64, 32), 1 + 2**-11, "f4"), b=np.ones((32, 64), "f4"))
        for recipe, wanted in {"wgmma": 32, "mma": 32 + 2**-5}.items():
            got = self.multiply("--dtype", "tf32", "--recipe", recipe, "--check")
            self.assertEqual(set(got.flat), {wanted})

    def test_alpha_and_beta(self):
        a, b, c = integers(5, 8), integers(8, 7), integers(5, 7)
        self.save(a=a, b=b, c=c)
        self.assert_same(self.multiply("-c", "c.npy", "--alpha", "-2", "--beta", "0.5"), -2 * a @ b + c / 2)
        self.save(c=np.full_like(c, np.nan))
        self.assert_same(self.multiply("-c", "c.npy", "--beta", "0"), a @ b)

    def test_c_keeps_digits_that_the_output_lacks(self):
        self.save(a=np.full((1, 1), 32, "f2"), b=np.full((1, 1), -128, "f2"), c=np.full((1, 1), 4096.25))
        self.assertEqual(self.multiply("-c", "c.npy").item(), 0.25)

    def test_shapes_follow_numpy(self):
        for a_shape, b_shape in [
            ((8,), (8, 5)),
            ((5, 8), (8,)),
            ((8,), (8,)),
            ((3, 5, 8), (3, 8, 6)),
            ((3, 5, 8), (8, 6)),
            ((1, 5, 8), (3, 8, 6)),
            ((3, 5, 8), (8,)),
            ((0, 8), (8, 6)),
            ((5, 0), (0, 6)),
            ((0, 5, 8), (8, 6)),
        ]:
            with self.subTest(a=a_shape, b=b_shape):
                a, b = integers(*a_shape), integers(*b_shape, seed=1)
                self.save(a=a, b=b)
                self.assert_same(self.multiply(), np.asarray(a @ b))

    def test_epilogue_arguments(self):
        a, b = integers(2, 9, 16), integers(16, 12)
        row, column = integers(12, dtype="f8"), integers(9, 1, dtype="i8")
        self.save(a=a, b=b, row=row, column=column)
        arguments = ["--arg", "row=row.npy", "--arg", "column=column.npy", "--arg", "scale=0.5"]
        got = self.multiply("--epilogue", "relu(acc + row) * scale - column", *arguments)
        self.assert_same(got, np.maximum(a @ b + row, 0) / 2 - column, "f2")

    def test_gated(self):
        a, b, c = integers(9, 16), integers(16, 24), integers(9, 24)
        self.save(a=a, b=b, c=c)
        first, second = np.split((a @ b + c).astype("f8"), 2, axis=1)
        got = self.multiply("--gated", "--epilogue", "silu(acc0) * acc1", "-c", "c.npy")
        np.testing.assert_allclose(got, first / (1 + np.exp(-first)) * second, rtol=1e-3, atol=1e-6)

    def test_narrow_accumulators(self):
        a = np.zeros((1, 32), "f2")
        a[0, 0], a[0, 16] = 1, 2**-8
        b = a.T.copy()
        b[16] = 2**-9
        self.save(a=a, b=b)
        for order, bits in {
            "--truncate-then-accumulate": 0x3F800040,
            "--accumulate-then-truncate": 0x3F800000,
        }.items():
            self.assertEqual(
                self.multiply("--trunc-bits", 8, order, "--out-dtype", "f32").view("u4").item(), bits
            )

    def test_check_passes_right_results_of_every_kind(self):
        for flags in [
            "--dtype bf16 --beta 0.7 --alpha 1.1 --batch 2",
            "--dtype tf32",
            "--dtype f64 --beta 1",
            "--dtype f16 --stored-dtype f32 --out-dtype f32",
            "--dtype e4m3 --out-dtype f32 --trans-b",
            "--dtype e5m2 --out-dtype f32 --trans-b --fast-accum",
            "--dtype e4m3 --out-dtype e4m3 --alpha 20",
            "--dtype i8 --alpha 100001 --beta -3",
            "--dtype i8 --out-dtype i8 --epilogue round(acc*s) --arg s=0.004",
            "--dtype i8 --trunc-bits 6 --acc-bits 14",
            "--dtype i8 --trunc-bits 6 --acc-bits 14 --accumulate-then-truncate --beta 1",
            "--out-dtype f32 --trunc-bits 15",
            "--out-dtype f32 --dl16 --accumulate-then-truncate --beta 1",
            "--out-dtype f32 --epilogue gelu(acc+b)+r --arg b=f32[n] --arg r=bf16[m,n]",
            "--out-dtype f32 --epilogue acc>0?log(acc):sqrt(acc)",
        ]:
            with self.subTest(flags):
                done = self.tilegen("run", *f"-m 20 -n 24 -k 300 --check --device {DEVICE} {flags}".split())
                self.assertIn("check passed", done.stderr)

    def test_pipes(self):
        a, b = integers(4, 8), integers(8, 4)
        self.save(a=a, b=b)
        command = f"run /dev/stdin b.npy -o - --device {DEVICE}".split()
        done = self.tilegen(*command, input=(self.folder / "a.npy").read_bytes(), text=False)
        self.assert_same(np.load(io.BytesIO(done.stdout)), a @ b)


class TileKernels(CommandTest):
    def test_kernel_with_sizes_from_its_files(self):
        x, y = integers(21, 40, dtype="f8"), integers(21, 40, seed=1)
        self.save(x=x, y=y)
        flags = (
            f"--arg x=x.npy --arg y=y.npy --arg scale=3 --out y=y2.npy --out old=old.npy --device {DEVICE}"
        )
        self.tilegen("run", ROOT / "tests/tools/axpy.tile", "-D", "ROWS=8", *flags.split())
        self.assert_same(self.load("y2"), 3 * x + y, "f4")
        self.assert_same(self.load("old"), y, "f2")


main()

"""The three back ends against each other. Each class is a test of its own in meson.build."""

import itertools
import json
import os
import re
import shutil
import subprocess
import unittest

import numpy as np
from harness import DEVICE, ROOT, TILEGEN, CommandTest, main

DOCTOR = subprocess.run([TILEGEN, "doctor"], capture_output=True, text=True).stdout
HAS_NVRTC, HAS_LLVM = (bool(re.search(rf"^{name} +ok", DOCTOR, re.MULTILINE)) for name in ("NVRTC", "LLVM"))
OTHERS = ["cuda"] * HAS_NVRTC + ["llvm"] * HAS_LLVM
EXAMPLES = ROOT / "docs/examples"

HOSTILE = r"""tilegen 1
# */ "); asm("trap;"); // %0 $0 ${0:x} ??/
# #error a description \
kernel int

tensor float: f32[asm]
tensor shared_memory: f32[asm]
scalar __global__: f32
launch warps 1
grid 1
let threadIdx = load(float[0 +: 32], row_layout(1, 32, 1)) # "*/ %1 $1 é \
var entry = threadIdx * __global__ # ??/
for u32 in 0..asm step 16 { # \22 \0A ret void
    let flag0 = entry + 1
    entry = flag0
}
store(shared_memory[0 +: 32], entry)
"""


def reals(*shape, dtype="f4"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


class BackendTest(CommandTest):
    def outputs(self, *arguments):
        """What the command writes to d.npy with each back end, the default first."""
        for backend in ["ptx", *OTHERS]:
            (self.folder / "d.npy").unlink(missing_ok=True)
            done = self.tilegen("run", *arguments, "--device", DEVICE, "--backend", backend)
            self.assertNotIn("spills", done.stderr)
            yield backend, self.load("d")

    def assert_same_bits(self, *arguments):
        (_, ours), *others = self.outputs(*arguments)
        self.assertGreater(len(np.unique(ours[np.isfinite(ours)])), 20)
        for backend, theirs in others:
            self.assertEqual(ours.tobytes(), theirs.tobytes(), backend)
        return ours

    def check_products(self, recipe, cases):
        self.save(a=reals(75, 200), b=reals(200, 136), bt=reals(136, 200), bias=reals(136), c=reals(75, 136))
        self.save(odd_a=reals(75, 77), odd_b=reals(77, 67))
        for case in cases:
            with self.subTest(case):
                arch = f"--arch {case}" if DEVICE == "sim" else case.split(maxsplit=1)[1]
                flags = [
                    word + ".npy" * (word in ("a", "b", "bt", "c", "odd_a", "odd_b")) for word in arch.split()
                ]
                self.assert_same_bits(*flags, "--recipe", recipe, "-o", "d.npy", "--check")


class Simt(BackendTest):
    def test_same_bits(self):
        self.check_products(
            "simt",
            [
                "sm_75 a b --dtype f32 --alpha 0.3 -c c --beta 0.7",
                "sm_80 odd_a odd_b --dtype f64 --tile 32x32x8",
                "sm_120 a b --dtype f16 --trunc-bits 9 --tile 32x32x16",
            ],
        )


class Wmma(BackendTest):
    def test_same_bits(self):
        self.check_products(
            "wmma",
            [
                "sm_75 a b --dtype f16",
                "sm_80 odd_a odd_b --dtype bf16 --epilogue silu(acc)",
                "sm_86 a bt --trans-b --dtype tf32",
                "sm_80 a bt --trans-b --dtype i8",
            ],
        )


class Mma(BackendTest):
    def test_same_bits(self):
        self.check_products(
            "mma",
            [
                "sm_75 odd_a odd_b --dtype f16",
                "sm_80 a b --dtype bf16 --epilogue gelu(acc+bias) --arg bias=bias.npy --split-k 2",
                "sm_89 a bt --trans-b --dtype e4m3",
                "sm_90 a b --dtype f64",
                "sm_100 a bt --trans-b --dtype i8",
            ],
        )


class Wgmma(BackendTest):
    def test_same_bits(self):
        self.check_products(
            "wgmma",
            [
                "sm_90a a b --dtype bf16 --tile 128x256x64 --cluster 2x1",
                "sm_90a a bt --trans-b --dtype e4m3 --epilogue relu(acc)*bias --arg bias=bias.npy",
                "sm_90a a b --dtype f16 --ping-pong --tile 64x128x64 -c c",
                "sm_90a odd_a odd_b --dtype f16 --split-k 2",
                "sm_90a a bt --trans-b --dtype tf32 --gated --epilogue silu(acc0)*acc1",
            ],
        )


class Examples(BackendTest):
    SHAPES = {
        "matmul": ("D", {"A": (70, 50), "B": (50, 90)}),
        "back_to_back": ("D", {"A": (300, 128), "W1": (128, 128), "W2": (128, 128)}),
        "attention": ("O", {"Q": (1, 1, 130, 128), "K": (1, 1, 300, 128), "V": (1, 1, 300, 128)}),
    }

    def test_same_bits(self):
        for name, (output, inputs) in self.SHAPES.items():
            with self.subTest(name):
                self.save(**{tensor: reals(*shape) for tensor, shape in inputs.items()})
                flags = [f"--arg={tensor}={tensor}.npy" for tensor in inputs]
                self.assert_same_bits(EXAMPLES / f"{name}.tile", *flags, "--out", f"{output}=d.npy")

    def test_hostile_names_and_comments_stay_text(self):
        name = 'a"b\\ %0 $1 \n??.tile'
        self.write(name, HOSTILE)
        self.save(x=reals(32))
        flags = ["--arg=float=x.npy", "--arg=__global__=2", "--out=shared_memory=d.npy", "--line-info"]
        self.assert_same(self.assert_same_bits(name, *flags), reals(32) * 2 + 1 + 1)
        for backend in ["ptx", *OTHERS] * HAS_NVRTC:
            self.tilegen("gen", name, "--backend", backend, "--line-info", "-o", "k.cubin")


class EveryOp(BackendTest):
    def run_on(self, name, values):
        x, y = (
            np.array(column, values.dtype)
            for column in zip(*itertools.product(values, repeat=2), strict=True)
        )
        self.save(x=x, y=y)
        flags = f"-D T={name} --arg X=x.npy --arg Y=y.npy --arg s=-1 --arg rounds=6 --out Z=d.npy".split()
        (_, ours), *others = self.outputs(ROOT / "tests/codegen/every_op.tile", *flags)
        for backend, theirs in others:
            # Which NaN an op gives is the compiler's choice.
            same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs)) | (ours != ours) & (
                theirs != theirs
            )
            self.assertEqual([(row, x[at], y[at]) for row, at in np.argwhere(~same)[:5]], [], backend)
        with np.errstate(all="ignore"):
            for row, wanted in {
                0: x + y,
                2: x * y,
                4: x * y - 1,
                9: x < y,
                13: x + 1 > x,
                23: y + 1,
                24: x,
            }.items():
                np.testing.assert_array_equal(ours[row], wanted, f"row {row}")

    def test_integers(self):
        for name, dtype in (("i32", "i4"), ("i64", "i8")):
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
            with self.subTest(name):
                self.run_on(
                    name,
                    np.array([0, 1, -1, 7, -9, 31, 32, 63, 65, 2**24 + 1, most // 3, least, most], dtype),
                )

    def test_reals(self):
        for name, dtype in (("f32", "f4"), ("f64", "f8")):
            limits = np.finfo(dtype)
            edges = [limits.max, limits.tiny, -limits.smallest_subnormal, 1 + limits.eps, 1 - limits.eps]
            with self.subTest(name):
                self.run_on(
                    name, np.array([0, -0.0, 1, -2.5, 0.1, 3e9, np.inf, -np.inf, np.nan, *edges], dtype)
                )


@unittest.skipUnless(HAS_NVRTC, "no NVRTC")
class Assembly(BackendTest):
    KERNELS = [
        "--dtype bf16 --trans-b",
        "--dtype e4m3 --trans-b",
        "--dtype f16 --ping-pong --tile 64x256x64 --epilogue gelu(acc+bias) --arg bias=f16[n]",
        str(EXAMPLES / "attention.tile"),
    ]

    def inspect(self, kernel, backend):
        flags = ["--arch", "sm_90a", "--backend", backend, "--no-run", "--json"]
        return json.loads(self.tilegen("inspect", *kernel.split(), *flags).stdout)

    def test_wgmma_kernels_assemble_cleanly_to_like_loops(self):
        for kernel in self.KERNELS:
            reports = {backend: self.inspect(kernel, backend) for backend in ["ptx", *OTHERS]}
            for backend, report in reports.items():
                with self.subTest(kernel=kernel, backend=backend):
                    self.assertEqual(report["resources"]["notes"], [])
                    self.assertEqual(report["resources"]["stack_bytes"], 0)
                    if shutil.which("nvdisasm"):
                        self.assert_like_loops(reports["ptx"]["sass_loop"], report["sass_loop"])

    def assert_like_loops(self, ours, theirs):
        tensor = [
            [tally for tally in loop["mix"] if tally["group"] == "tensor core"] for loop in (ours, theirs)
        ]
        self.assertTrue(tensor[0])
        self.assertEqual(*tensor)
        # Room for a few recomputed addresses, but not for copies of an accumulator.
        self.assertLessEqual(theirs["instructions"], ours["instructions"] + 20)

    def test_newer_targets_than_llvm_knows(self):
        for backend, arch in itertools.product(OTHERS, ["sm_100", "sm_120"]):
            flags = ["gen", EXAMPLES / "matmul.tile", "--arch", arch, "--backend", backend]
            done = self.tilegen(*flags)
            self.assertIn(f".target {arch}\n", done.stdout)
            self.assertEqual(done.stderr, "")
            self.tilegen(*flags, "-o", "k.cubin")


@unittest.skipUnless(HAS_LLVM, "no LLVM")
class Llvm(BackendTest):
    GEN = ["gen", EXAMPLES / "matmul.tile", "--backend", "llvm"]

    def test_a_second_process_compiles_nothing(self):
        self.environment.update(TILEGEN_CACHE_DIR=str(self.folder / "cache"), TILEGEN_LOG="1")
        first, second = self.tilegen(*self.GEN), self.tilegen(*self.GEN)
        self.assertIn("by LLVM: compiled", first.stderr)
        self.assertIn("by LLVM: disk cache hit", second.stderr)
        self.assertEqual(first.stdout, second.stdout)

    def test_a_missing_or_wrong_library_is_named_with_the_cure(self):
        for library, words in (
            ("/none/libLLVM.so", "/none/libLLVM.so"),
            ("libm.so.6", "lacks LLVMGetVersion"),
        ):
            self.environment["TILEGEN_LLVM"] = library
            self.assert_refused(self.GEN, words, "install LLVM 19", status=1)
            self.assertIn("nvptx64", self.tilegen(*self.GEN, "--emit", "llvm").stdout)

    def test_it_needs_no_nvrtc_to_run(self):
        self.use_standin_gpu()
        self.environment["TILEGEN_NVRTC"] = os.devnull
        self.tilegen(*"run -m 64 -n 64 -k 64 --backend llvm --device 0 --check".split())


if not OTHERS:
    print("skipped: neither NVRTC nor LLVM")
    raise SystemExit(77)
main()

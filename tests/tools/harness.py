"""Runs the command line, whose path is in TILEGEN, in a scratch folder."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TILEGEN = os.path.abspath(os.environ["TILEGEN"])
# "sim", or a GPU's number.
DEVICE = os.environ.get("TILEGEN_TEST_DEVICE", "sim")

# Meson puts the folder of each library that a test depends on in this path. Only some tests want that driver.
os.environ["LD_LIBRARY_PATH"] = ":".join(
    folder
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")
    if folder and os.path.realpath(folder) != os.path.realpath(os.environ["STANDIN_CUDA"])
)


def integers(*shape, dtype="f2", seed=0):
    """Small enough that products and sums are exact in every type."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.environment = dict(os.environ)

    def use_standin_gpu(self, card="sm_90"):
        """A driver with the simulator behind it. It runs a cubin by finding its PTX among the dumps."""
        folders = [os.environ["STANDIN_CUDA"], *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        dumps = tempfile.TemporaryDirectory()
        self.addCleanup(dumps.cleanup)
        self.environment.setdefault("TILEGEN_DUMP_DIR", dumps.name)
        self.environment.update(LD_LIBRARY_PATH=":".join(folders), STANDIN_CUDA_CARD=card)

    def call(self, *command, status=0, **options):
        options = {"capture_output": True, "text": True, **options}
        done = subprocess.run(list(map(str, command)), cwd=self.folder, env=self.environment, **options)
        self.assertEqual(done.returncode, status, f"{command}\n{done.stdout}\n{done.stderr}")
        return done

    def tilegen(self, *arguments, **options):
        return self.call(TILEGEN, *arguments, **options)

    def save(self, **arrays):
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)

    def write(self, name, text):
        (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)

    def load(self, name):
        return np.load(self.folder / f"{name}.npy")

    def multiply(self, *flags):
        """a.npy times b.npy, checked by the command too."""
        self.tilegen("run", "a.npy", "b.npy", "-o", "d.npy", "--device", DEVICE, "--check", *flags)
        return self.load("d")

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def assert_refused(self, arguments, *words, status=2):
        """The message has the words, nothing goes to stdout, and no file is made or changed."""
        before = self.contents()
        done = self.tilegen(*(arguments.split() if isinstance(arguments, str) else arguments), status=status)
        for word in words:
            self.assertIn(word, " ".join(done.stderr.split()))
        self.assertEqual(done.stdout, "")
        self.assertEqual(self.contents(), before)

    def assert_same(self, got, wanted, dtype=None):
        self.assertEqual(got.shape, wanted.shape)
        self.assertEqual(got.dtype, dtype or wanted.dtype)
        np.testing.assert_array_equal(got, wanted)


def main():
    if DEVICE != "sim":
        doctor = subprocess.run([TILEGEN, "doctor"], capture_output=True, text=True, check=True).stdout
        if "driver   ok" not in doctor:
            print("skipped: no GPU")
            raise SystemExit(77)
    unittest.main()

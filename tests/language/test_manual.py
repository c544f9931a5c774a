"""Follows the tutorial as a reader would, and holds the two reference pages against the code."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TILEGEN = Path(sys.argv.pop(1)).resolve()


def blocks(page: str) -> list[tuple[str, str]]:
    return re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)


def edit_command(diff: str) -> str:
    """A shell command that makes the change in mine.tile, and fails if the old lines are not there."""
    old, new = ("".join(line[1:] + "\n" for line in diff.splitlines() if line[0] != sign) for sign in "+-")
    program = (
        "import pathlib, sys; file = pathlib.Path('mine.tile');"
        "before, after = file.read_text().split(sys.argv[1]);"
        "file.write_text(before + sys.argv[2] + after)"
    )
    return shlex.join(["python3", "-c", program, old, new]) + " || exit"


class Manual(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def tilegen(self, command: str) -> str:
        done = subprocess.run(
            [TILEGEN, *shlex.split(command)], cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_the_tutorial_prints_what_it_says(self) -> None:
        (self.folder / "docs").symlink_to(ROOT / "docs")
        script, wanted = [], ""
        for kind, text in blocks("tutorial.md"):
            if kind == "tile":
                self.assertIn(text, (ROOT / "docs/examples/matmul.tile").read_text())
            elif kind == "text":
                wanted += re.escape(text).replace(re.escape("..."), ".*?")
            else:
                script.append(edit_command(text) if kind == "diff" else text)
        path = os.pathsep.join([str(TILEGEN.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-c", "\n".join(script)],
            cwd=self.folder,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertTrue(re.fullmatch(wanted, done.stdout, re.DOTALL), done.stdout)

    def test_the_references_first_kernel_runs(self) -> None:
        (self.folder / "twice.tile").write_text(blocks("language.md")[0][1])
        x = np.arange(1001, dtype=np.float32)
        np.save(self.folder / "x.npy", x)
        self.tilegen("run twice.tile --device sim --arg X=x.npy --out Y=y.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), 2 * x)

    def test_comments_and_names_stay_text_in_generated_source(self) -> None:
        comment = '# */ "); %0 %% {} ??/ \u00e9 \r #error \\\n'
        kernel = (
            blocks("language.md")[0][1].replace("X", "int").replace("start", "asm").replace("[n]", "[float]")
        )
        kernel = kernel.replace("(n,", "(float,").replace("kernel twice", comment + "kernel main")
        kernel = kernel.replace("store(", comment + "store(").rstrip() + " " + comment
        (self.folder / "odd.tile").write_bytes(kernel.encode())
        for backend in ["ptx", "cuda"]:
            self.tilegen(f"gen odd.tile --arch sm_80 --backend {backend} -o odd.cubin")
        np.save(self.folder / "x.npy", np.float32([1, 2]))
        for backend in ["ptx", "cuda"]:
            self.tilegen(f"run odd.tile --device sim --backend {backend} --arg int=x.npy --out Y=y.npy")
            self.assertEqual(np.load(self.folder / "y.npy").tolist(), [2, 4])

    def test_a_recipes_text_runs_as_a_tile_kernel(self) -> None:
        self.tilegen("gen --dtype bf16 --arch sm_90a -o tuned.tile")
        a, b = np.random.default_rng(0).integers(-2, 3, (2, 256, 256)).astype(np.float32)
        np.save(self.folder / "a.npy", a)
        np.save(self.folder / "b.npy", b)
        self.tilegen("run tuned.tile --device sim --arg A=a.npy --arg B=b.npy --out D=d.npy")
        np.testing.assert_array_equal(np.load(self.folder / "d.npy"), a @ b)

    def test_every_op_is_described(self) -> None:
        page = (ROOT / "docs/language.md").read_text() + (ROOT / "docs/expressions.md").read_text()
        with_syntax = re.findall(r"OP_\w+", (ROOT / "ir/grammar.c").read_text())
        with_syntax += ["OP_NONE", "OP_ASSIGN", "OP_ELSE", "OP_END", "OP_SELECT", "OP_SLICE", "OP_FIELD"]
        rows = re.findall(
            r'^X\((\w+), "(\w+)", \d, \d, ([^)]*)\)', (ROOT / "ir/ops.def").read_text(), re.MULTILINE
        )
        names = [name for op, name, flags in rows if op not in with_syntax and "OP_SPECIAL" not in flags]
        self.assertIn("mma_async", names)
        self.assertEqual([name for name in names if not re.search(rf"`{name}\b", page)], [])

    def test_the_stated_accuracy_is_the_tested_one(self) -> None:
        page = (ROOT / "docs/expressions.md").read_text().split("## Functions")[1]
        rows = re.findall(r"\{ROW\((\w+), \d, \d\)(.*)", (ROOT / "ir/functions.c").read_text())
        self.assertIn("gelu", dict(rows))
        for name, rest in rows:
            (line,) = re.findall(rf"^\|[^|]*`{name}\(.*", page, re.MULTILINE)
            for cell, kind in zip(line.split("|")[-3:-1], ["f32", "f64"], strict=True):
                bound = re.search(rf"\.{kind} = \{{(.*?)\}}", rest)
                self.assertIn(cell.strip(), [bound[1]] if bound else ["exact", "one rounding"], name)


unittest.main()

"""Bad input exits with 2, names the value and a way out, and leaves every file as it was."""

import shutil

import numpy as np
from harness import ROOT, CommandTest, integers, main

RUN = "run --device sim -o d.npy"
KERNEL = "run axpy.tile --device sim --arg scale=1"
EXPORT = "export -m 8 -n 64 -k 64 -o out"

CASES = [
    ("frobnicate", "no command 'frobnicate'"),
    ("gen --frobnicate", "--frobnicate"),
    ("gen -o k.ptx -m -1", "-m", "'-1'", "0 to 2147418112"),
    ("gen -o k.ptx -k 1e3", "whole number", "'1e3'"),
    ("gen -o k.ptx --dtype f17", "'f17'", "bf16"),
    ("gen -o k.ptx --alpha nan", "finite"),
    ("gen -o k.ptx --tile 128x128", "128x256x64", "'128x128'"),
    ("gen -o k.ptx --emit sass", "cubin", "'sass'"),
    ("gen -o k.ptx --arch sm_60", "sm_60", "sm_75"),
    ("gen -o k.ptx --arch sm_80 --recipe wgmma", "wgmma", "sm_90a"),
    ("gen -o k.ptx --arch sm_89 --recipe mma --tile 128x256x64 --stages 4", "101376"),
    ("gen -o k.ptx --epilogue acc+", "^"),
    ("gen -o k.ptx --epilogue acc+bias", "bias"),
    ("gen -o k.ptx --arg x=1", "nothing uses --arg x"),
    ("gen -o k.ptx --epilogue exp(acc) --arg x=1", "nothing uses --arg x"),
    ("gen -o k.ptx --epilogue acc*x --arg x=f32[m]", "TYPE[m,1]"),
    ("gen -o k.ptx --stages 0", "from 1 up"),
    ("bench --csv - --svg -", "both go to stdout"),
    ("gen -o k.ptx --epilogue acc+x --arg x=1 --arg x=2", "x twice"),
    ("gen -o k.ptx --epilogue acc+x --arg x=f16[q]", "f16[q]", "m, n or batch"),
    ("gen -o k.ptx --epilogue acc+x --arg x=f16[3000000000]", "3000000000", "up to 2147418112"),
    ("gen -o k.ptx --trunc-bits 23", "23", "22"),
    ("gen -o k.ptx --accumulate-then-truncate --truncate-then-accumulate", "not both"),
    ("gen -o k.ptx -D N=1", "-D N", ".tile"),
    ("gen -o k.ptx --tuning absent", "cannot read absent"),
    ("gen -o absent/k.ptx", "folder absent does not exist"),
    ("gen -o .", "not a folder"),
    ("gen -o k.ptx absent.tile", "cannot read absent.tile"),
    ("gen -o k.ptx text.npy", "text.npy:1"),
    ("gen -o k.ptx axpy.tile --tile 64x64x64", "--tile is for a product"),
    ("gen -o axpy.tile axpy.tile", "would replace the input"),
    ("run a.npy b.npy", "-o D.npy"),
    (f"{RUN}", "A.npy and B.npy"),
    (f"{RUN} a.npy", "two files"),
    (f"{RUN} a.npy b.npy a.npy", "third file"),
    (f"{RUN} a.npy absent.npy", "cannot read absent.npy"),
    (f"{RUN} a.npy a.npy", "(4, 8)", "with --trans-b"),
    (f"{RUN} a.npy b.npy --trans-b", "without --trans-b"),
    (f"{RUN} a.npy b.npy -m 5", "-m is 5", "4"),
    (f"{RUN} a.npy b.npy -c a.npy", "(4, 8)", "4 x 6"),
    (f"{RUN} a.npy b.npy --beta 1", "-c C.npy"),
    (f"{RUN} a.npy b.npy --out d=d.npy", "--out is for a .tile"),
    (f"{RUN} a.npy b.npy --epilogue acc+x --arg x=a.npy", "x", "broadcast"),
    (f"{RUN} a.npy wide.npy", "f16 and f64", "--dtype"),
    (f"{RUN} a.npy wide.npy --dtype i8", "1000", "127"),
    (f"{RUN} counts.npy counts.npy", "--dtype"),
    (f"{RUN} two.npy three.npy", "batches must be equal"),
    (f"{RUN} a.npy four-axes.npy", "(1, 1, 8, 6)", "reshape"),
    (f"{RUN} a.npy complex.npy", "<c8", "imaginary"),
    (f"{RUN} a.npy strings.npy", "<U1", "astype"),
    (f"{RUN} a.npy archive.npz", "archive"),
    (f"{RUN} a.npy text.npy", "not a .npy file"),
    (f"{RUN} a.npy cut.npy", "holds 86 bytes", "needs 96"),
    (f"{RUN} -m 10000000 -n 10000000 -k 1", "GB", "smaller"),
    (f"{RUN} a.npy b.npy --sim-card sm_7", "sm_7"),
    (f"{RUN} a.npy b.npy --sim-card sm_80 --arch sm_90a", "simulate another card"),
    ("run a.npy b.npy -o d.npy --device cpu", "auto, sim", "'cpu'"),
    ("run a.npy b.npy -o d.npy --device 0 --sim-seed 1", "--sim-seed"),
    (f"{KERNEL} --arg x=a.npy --out y=d.npy", "reads y", "--arg y=FILE.npy"),
    (f"{KERNEL} --arg z=a.npy", "--arg z", "x, y, old"),
    (f"{KERNEL} --arg x=1", "array with 2"),
    (f"{KERNEL} --arg x=a.npy --arg y=a.npy --out x=d.npy", "does not write"),
    (f"{KERNEL} --arg x=a.npy --arg y=b.npy --out y=d.npy", "8"),
    (f"{KERNEL} --arg x=a.npy --arg y=a.npy --out y=d.npy --out old=d.npy", "two outputs"),
    (f"{KERNEL} --check", "--check is for a product"),
    ("bench --device sim", "needs a GPU"),
    ("bench -m 0", "nothing to time"),
    ("bench --vs torch", "cublaslt", "'torch'"),
    ("bench --shapes list.csv --dtype f16", "list.csv:1", "--dtype"),
    ("bench --shapes list.csv --csv list.csv", "would replace the input"),
    ("tune --device sim", "needs a GPU"),
    ("tune --seconds 0", "above 0"),
    ("tune --shapes list.csv -o list.csv", "would replace the input"),
    ("cache", "ls, verify, prune or path"),
    ("cache ls --max-mib 1", "for prune"),
    (f"{EXPORT} --arch sm_80", "--prefix"),
    (f"{EXPORT} --arch sm_80 --prefix a-b", "a-b", "identifier"),
    (f"{EXPORT} --arch sm_80,sm_81 --prefix p", "sm_81"),
    (f"{EXPORT} --arch sm_80,sm_80 --prefix p", "sm_80", "twice"),
    (f"{EXPORT} --arch sm_90a,sm_80 --recipe wgmma --prefix p", "sm_80", "wgmma"),
    (f"{EXPORT} --arch sm_80 --prefix p --min-m 9", "9", "8"),
    (f"{EXPORT} --arch sm_80 --prefix p -o a.npy", "a.npy", "not a folder"),
]


class BadInput(CommandTest):
    def test_each_is_refused(self):
        b = integers(8, 6)
        self.save(a=integers(4, 8), b=b, wide=np.full((8, 6), 1000.0), counts=np.ones((2, 2), "i8"))
        self.save(two=integers(2, 4, 8), three=integers(3, 8, 6), complex=b.astype("c8"))
        self.save(strings=np.array(["a"]), **{"four-axes": b[None, None]})
        np.savez(self.folder / "archive.npz", b=b)
        self.write("cut.npy", (self.folder / "b.npy").read_bytes()[:-10])
        self.write("text.npy", "1 2\n3 4\n")
        self.write("list.csv", "m,n,k,dtype\n8,8,8,f16\n")
        self.write("d.npy", "an earlier result")
        shutil.copy(ROOT / "tests/tools/axpy.tile", self.folder)
        for arguments, *words in CASES:
            with self.subTest(arguments):
                self.assert_refused(arguments, *words)


main()

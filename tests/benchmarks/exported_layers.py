"""Exports Llama-3-8B's linear layers, and checks and times them in a program that needs only the driver.

TILEGEN names the command.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TILEGEN = os.environ.get("TILEGEN", ROOT / "build/tools/tilegen")

# The layers' N and K, the greatest M to export, and the Ms to time.
FULL = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)], 8192, (1, 128, 2048)
SMALL = [(128, 256), (256, 128)], 128, (1, 128)


def build(folder, arch, layers, max_m, rows):
    folder.mkdir(parents=True, exist_ok=True)
    shapes = folder / "layers.csv"
    shapes.write_text("m,n,k,dtype,layout\n" + "".join(f"{max_m},{n},{k},bf16,nt\n" for n, k in layers))
    start = time.perf_counter()
    subprocess.run(
        [TILEGEN, "export", "--shapes", shapes, "--arch", arch, "--prefix", "llama", "-o", folder], check=True
    )
    seconds = time.perf_counter() - start
    calls = " ".join(f"X(llama_n{n}_k{k}_bf16_nt, {n}, {k})" for n, k in layers)
    (folder / "layers.h").write_text(f"#define LAYERS(X) {calls}\n#define ROWS {', '.join(map(str, rows))}\n")
    compiler = [os.environ.get("CC", "cc"), *"-std=c11 -O2 -Wall -Wextra -Werror -D_GNU_SOURCE".split()]
    includes = [f"-I{path}" for path in (folder, ROOT, ROOT / "src")]
    sources = [HERE / "exported_host.c", folder / "llama.c"]
    subprocess.run([*compiler, *includes, *sources, "-ldl", "-lm", "-o", folder / "host"], check=True)
    kernels = len(json.loads((folder / "llama.json").read_text())["kernels"])
    size = (folder / "host").stat().st_size
    print(f"{kernels} kernels exported in {seconds:.1f} s; the program has {size / 1e3:.0f} KB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_90a")
    parser.add_argument("--library", type=Path, help="libtilegen.so, to time the JIT's kernels too")
    parser.add_argument("--build", type=Path, metavar="DIR", help="only build; then run DIR/host [LIBRARY]")
    parser.add_argument("--small", action="store_true", help="rehearse at sizes for the stand-in driver")
    options = parser.parse_args()
    sizes = SMALL if options.small else FULL
    if options.build:
        return build(options.build, options.arch, *sizes)
    doctor = subprocess.run([TILEGEN, "doctor"], capture_output=True, text=True).stdout
    if not any(line.split()[:2] == ["driver", "ok"] for line in doctor.splitlines()):
        print("skipped, since there is no GPU")
        return 77
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), options.arch, *sizes)
        library = [options.library.resolve()] if options.library else []
        return subprocess.run([Path(folder, "host"), *library]).returncode


if __name__ == "__main__":
    sys.exit(main())

"""`bench`, `tune` and `run` on a stand-in GPU, whose times are made up."""

import csv
import math
import os
import unittest
from xml.etree import ElementTree

from harness import ROOT, CommandTest, integers, main

CUBLASLT = os.environ.get("STANDIN_CUBLASLT")
needs_cublaslt = unittest.skipUnless(CUBLASLT, "no cublasLt.h to build the stand-in from")
LIST = """group,m,n,k,batch,dtype,layout
"<b>&, ""x"" </text>",24,40,64,1,f16,nn
square,40,24,64,2,bf16,nt
square,24,40,32,1,tf32,tn
square,24,40,16,1,f64,tt
bytes,16,48,64,1,i8,nt
bytes,16,48,64,1,e5m2,nt
"""


class OnStandin(CommandTest):
    def setUp(self):
        super().setUp()
        self.use_standin_gpu()
        self.environment.update(STANDIN_CUDA_IDLE_GRAPHS="1", TILEGEN_CUBLASLT=CUBLASLT or "absent")
        self.environment["STANDIN_CUDA_FILL_WAKES_GRAPH"] = "1"

    def bench(self, flags, status=0):
        done = self.tilegen("bench", "--rounds", 3, "--csv", "times.csv", *flags.split(), status=status)
        with open(self.folder / "times.csv", newline="") as file:
            return done, list(csv.DictReader(file))


class Bench(OnStandin):
    @needs_cublaslt
    def test_table_csv_and_chart_agree(self):
        self.write("list.csv", LIST)
        done, rows = self.bench("--shapes list.csv --vs cublaslt --svg chart.svg --beta 2 --alpha 3")
        listed = list(csv.DictReader(LIST.splitlines()))
        self.assertEqual(list(rows[0]), [*listed[0], "tilegen_us", "cublaslt_us", "ratio"])
        self.assertEqual([{name: row[name] for name in listed[0]} for row in rows], listed)
        self.assertEqual((rows[-1]["cublaslt_us"], rows[-1]["ratio"]), ("", ""))

        ratios = [float(row["cublaslt_us"]) / float(row["tilegen_us"]) for row in rows[:-1]]
        labels = [text.text for text in ElementTree.parse(self.folder / "chart.svg").findall("{*}text")]
        self.assertIn(listed[0]["group"], labels)
        for row, ratio in zip(rows, ratios, strict=False):
            self.assertAlmostEqual(float(row["ratio"]), ratio, places=2)
            self.assertIn(f"{ratio:.2f}", labels)
        self.assertIn("cuBLASLt 13.1.2", done.stdout)
        self.assertIn("e5m2 nt has no ratio: cuBLASLt could not plan", done.stderr)
        _, compared, _, total, mean, worst, losses = done.stdout.splitlines()[-1].split()
        self.assertEqual((int(compared), int(total), int(losses)), (5, 6, sum(ratio < 1 for ratio in ratios)))
        self.assertAlmostEqual(float(mean), math.prod(ratios) ** (1 / 5), places=2)
        self.assertAlmostEqual(float(worst), min(ratios), places=2)

    @needs_cublaslt
    def test_cublaslt_gets_its_fastest_algorithm(self):
        times = set()
        for slow in "012":
            self.environment["STANDIN_CUBLASLT_SLOW"] = slow
            times.add(round(float(self.bench("-m 24 -n 40 -k 64 --vs cublaslt")[1][0]["cublaslt_us"])))
        self.assertEqual(len(times), 1)

    @needs_cublaslt
    def test_a_wrong_result_has_no_time_but_the_other_rows_stand(self):
        self.environment["STANDIN_CUBLASLT_WRONG"] = "1"
        self.write("list.csv", "m,n,k,dtype,layout\n24,40,64,f16,nn\n16,48,64,e5m2,nt\n")
        done, rows = self.bench("--shapes list.csv --vs cublaslt", status=1)
        self.assertIn("cuBLASLt failed its check", done.stderr)
        self.assertIn("FAILED", done.stdout)
        self.assertEqual([bool(row["tilegen_us"]) for row in rows], [False, True])

    def test_it_is_the_timed_graph_that_is_checked(self):
        del self.environment["STANDIN_CUDA_FILL_WAKES_GRAPH"]
        done = self.tilegen("bench", *"-m 64 -n 128 -k 64 --rounds 1".split(), status=1)
        self.assertIn("tilegen failed its check", done.stderr)

    def test_with_every_replay_simulated(self):
        del self.environment["STANDIN_CUDA_IDLE_GRAPHS"]
        _, [row] = self.bench("-m 64 -n 128 -k 64 --epilogue acc+bias --arg bias=f64[m,n] --svg chart.svg")
        self.assertGreaterEqual(float(row["tilegen_us"]), 100)
        self.assertEqual(len(ElementTree.parse(self.folder / "chart.svg").findall("{*}rect[@class]")), 1)

    def test_tile_kernel(self):
        flags = "--arg m=100 --arg n=64 --arg scale=2 --flops 1e9 --rounds 1".split()
        words = self.tilegen("bench", ROOT / "tests/tools/axpy.tile", *flags).stdout.split()
        us, rate = float(words[words.index("us,") - 1]), float(words[words.index("TFLOP/s;") - 1])
        self.assertAlmostEqual(rate, 1000 / us, delta=0.06)

    def test_a_bad_row_is_refused_before_any_is_timed(self):
        self.write("list.csv", "m,n,k,dtype\n8,8,8,f16\n8,8,8,f64\n")
        self.assert_refused("bench --shapes list.csv --trunc-bits 4 --csv times.csv", "list.csv:3", "f64")

    def test_missing_cublaslt(self):
        self.environment["TILEGEN_CUBLASLT"] = "absent.so"
        self.assert_refused("bench -m 8 --vs cublaslt", "absent.so", "TILEGEN_CUBLASLT", status=1)


class Tune(OnStandin):
    def test_later_commands_use_the_winner(self):
        product = "-m 32 -n 64 -k 64 --recipe mma".split()
        row = self.tilegen("tune", *product, "--seconds", 2, "-o", "tuned").stdout.splitlines()[1]
        *_, default_us, best_us, _, _, config = row.split(maxsplit=7)
        self.assertLessEqual(float(best_us), float(default_us))
        self.assertIn(config, self.tilegen("run", *product, "--tuning", "tuned", "--check", "-v").stderr)
        self.tilegen("export", *product, "--min-m", 30, *"--tuning tuned --prefix p -o out".split())
        self.assertIn(
            f'"min_m": 32, "max_m": 32, "config": "{config}"', (self.folder / "out/p.json").read_text()
        )


class Run(OnStandin):
    def test_each_gpu(self):
        a, b, c, bias = integers(2, 9, 40), integers(40, 24), integers(9, 24), integers(24)
        self.save(a=a, b=b, c=c, bias=bias)
        for device, target in {"auto": "sm_90a", "1": "sm_86"}.items():
            flags = f"a.npy b.npy -c c.npy -o d.npy --epilogue acc+x --arg x=bias.npy -v --device {device}"
            self.assertIn(f"for {target}", self.tilegen("run", *flags.split()).stderr)
            self.assert_same(self.load("d"), a @ b + c + bias)
        self.assert_refused("run a.npy b.npy -o d.npy --device 2", "no GPU 2", "0 to 1")

    def test_tile_kernel(self):
        x = integers(21, 40, dtype="f4")
        self.save(x=x)
        flags = "--arg x=x.npy --arg y=x.npy --arg scale=3 --out y=y.npy".split()
        self.tilegen("run", ROOT / "tests/tools/axpy.tile", *flags)
        self.assert_same(self.load("y"), 4 * x)


main()

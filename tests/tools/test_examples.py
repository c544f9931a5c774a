"""The examples that drive the command line."""

import importlib.util
import sys

from harness import ROOT, TILEGEN, CommandTest, main


class TruncationSweep(CommandTest):
    def test_error_grows_with_the_bits_and_is_worse_for_the_running_sum(self):
        plot = ["-o", "sweep.svg"] if importlib.util.find_spec("matplotlib") else []
        script = ROOT / "docs/examples/truncation_sweep.py"
        done = self.call(sys.executable, script, "--tilegen", TILEGEN, "-k", 256, "--step", 8, *plot)
        rows = [list(map(float, line.split(","))) for line in done.stdout.splitlines()[1:]]
        self.assertEqual([row[0] for row in rows], [0, 8, 16])
        self.assertLess(max(rows[0][1:]), 1e-6)
        for bits, partial, running in rows[1:]:
            self.assertTrue(2 ** (bits - 26) < partial < 2 ** (bits - 24), (bits, partial))
            self.assertGreater(running, 2 * partial)
        self.assertEqual((self.folder / "sweep.svg").exists(), bool(plot))


main()

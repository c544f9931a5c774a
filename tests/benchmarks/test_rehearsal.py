"""Runs the C benchmarks at small sizes on the stand-in GPU, whose times mean nothing."""

import os
import sys

from harness import ROOT, CommandTest, main


class Rehearsal(CommandTest):
    def setUp(self):
        super().setUp()
        self.use_standin_gpu()

    def test_launch_cost(self):
        cublaslt = os.environ.get("STANDIN_CUBLASLT")
        self.environment["TILEGEN_CUBLASLT"] = cublaslt or "absent"
        report = self.call(os.environ["LAUNCH_COST"], "--small", status=0 if cublaslt else 1).stdout
        for words in ("changing pointers", "tg_matmul", "cublasLtMatmul" if cublaslt else "cuLaunchKernelEx"):
            self.assertIn(words, report)

    def test_exported_layers(self):
        script, library = ROOT / "tests/benchmarks/exported_layers.py", os.environ["TILEGEN_LIBRARY"]
        report = self.call(sys.executable, script, "--small", "--library", library).stdout
        for words in ("NVRTC is not loaded", "JIT"):
            self.assertIn(words, report)


main()

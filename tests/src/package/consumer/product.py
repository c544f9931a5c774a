"""A user's program: with no CUDA toolkit in sight, it multiplies and finds the NVRTC that pip installed."""

import sys

import numpy as np

import tilegen

a, b = np.arange(45, dtype="f2").reshape(5, 9) % 5, np.ones((9, 7), "f2")
np.testing.assert_array_equal(tilegen.matmul(a, b, epilogue="acc + bias", bias=b[0], device="sim"), a @ b + 1)
assert tilegen.__file__.startswith(sys.prefix), tilegen.__file__
assert sys.prefix in tilegen.doctor()["nvrtc"], tilegen.doctor()
print(f"tilegen {tilegen.__version__} multiplied correctly")

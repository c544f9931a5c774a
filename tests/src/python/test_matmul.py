import concurrent.futures
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import ON_GPU
from numpy.testing import assert_allclose, assert_array_equal

import tilegen

AXPY = Path(__file__).parents[2] / "tools/axpy.tile"


def integers(*shape, dtype="f2", seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def assert_same(got, wanted):
    assert_array_equal(got, np.asarray(wanted), strict=True)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((33, 40), (40, 17)),
        ((8,), (8, 5)),
        ((5, 8), (8,)),
        ((8,), (8,)),
        ((3, 5, 8), (8, 6)),
        ((5, 8), (3, 8, 6)),
        ((2, 1, 5, 8), (3, 8, 6)),
        ((0, 8), (8, 6)),
        ((5, 0), (0, 6)),
        ((0, 5, 8), (8, 6)),
    ],
)
def test_shapes_follow_numpy(a_shape, b_shape, device):
    a, b = integers(*a_shape), integers(*b_shape, seed=1)
    assert_same(tilegen.matmul(a, b, device=device), a @ b)


VIEWS = {
    "transposed": lambda x: x.T,
    "offset": lambda x: x[1:, 1:],
    "every other": lambda x: x[::2, ::2],
    "reversed": lambda x: x[::-1],
    "repeated": lambda x: np.broadcast_to(x[0], x.shape),
    "big-endian": lambda x: x.astype(">f2"),
}


@pytest.mark.parametrize("view", VIEWS)
def test_views(view, device):
    a, b, c = (VIEWS[view](integers(24, 24, seed=seed)) for seed in range(3))
    assert_same(tilegen.matmul(a, b, c, alpha=2, beta=-1, device=device), 2 * a @ b - c)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("f4", "f4"), ("f8", "f8"), ("i1", "i4"), ("bfloat16", "bfloat16"), ("float8_e4m3fn", "bfloat16")],
)
def test_types(dtype, result, device):
    a, b = integers(9, 32, dtype="f8"), integers(32, 16, dtype="f8")
    dtype, result = (getattr(ml_dtypes, name, name) for name in (dtype, result))
    assert_same(tilegen.matmul(a.astype(dtype), b.astype(dtype), device=device), (a @ b).astype(result))


def random_view(random, shape):
    """An array of this shape whose axes lie in any order, with gaps, steps and repeats."""
    order = random.permutation(len(shape))
    whole = random.integers(-3, 4, [2 * shape[axis] + 1 for axis in order]).astype("f4")
    view = whole.transpose(np.argsort(order))
    steps = random.choice([1, 1, 1, 1, 2, -1], len(shape))
    view = view[(..., *(slice(None, None, step) for step in steps))][(..., *map(slice, shape))]
    return view.copy() if random.random() < 0.3 else view


def test_random_layouts(device):
    random = np.random.default_rng(0)
    for _ in range(200):
        m, n, k = random.choice([0, 1, 2, 5], 3, p=[0.05, 0.25, 0.3, 0.4])
        batch = random.choice([1, 2, 3], random.integers(4))

        def some_of(shape):
            return [extent if random.random() < 0.7 else 1 for extent in shape[random.integers(2) :]]

        a, b = random_view(random, [*some_of(batch), m, k]), random_view(random, [*some_of(batch), k, n])
        shape = (a @ b).shape
        c, x = random_view(random, [*some_of(shape[:-2]), m, n]), random_view(random, some_of(shape))
        assert_same(tilegen.matmul(a, b, c, epilogue="acc * x", x=x, device=device), (a @ b + c) * x)


def test_f32_is_rounded_only_on_request(device):
    a, b = np.full((16, 8), 1 + 3 * 2**-12, "f4"), np.ones((8, 16), "f4")
    assert set(tilegen.matmul(a, b, device=device).flat) == {8.005859375}
    assert set(tilegen.matmul(a, b, dtype="tf32", device=device).flat) == {8.0078125}
    assert set(tilegen.matmul(a, b, dtype="bf16", device=device).flat) == {8}


def test_out_keeps_its_surroundings(device):
    a, b, whole = integers(5, 8), integers(8, 6), integers(9, 11)
    wanted = whole.copy()
    wanted[2:7, 3:9] += a @ b
    window = whole[2:7, 3:9]
    assert tilegen.matmul(a, b, window, out=window, device=device) is window
    assert_same(whole, wanted)


def test_out_may_be_an_input(device):
    a, b = integers(16, 16), integers(16, 16, seed=1)
    wanted = a @ b
    assert_same(tilegen.matmul(a, b, out=a, device=device), wanted)


def test_a_mask_may_be_boolean(device):
    a, b = integers(5, 8), integers(8, 6)
    keep = (integers(6, 10, seed=1) > 0).T[::2]
    got = tilegen.matmul(a, b, epilogue="keep ? acc : 0", keep=keep, device=device)
    assert_same(got, np.where(keep, a @ b, 0))


def test_a_mistyped_keyword_is_named():
    with pytest.raises(TypeError, match="outdtype is not an option"):
        tilegen.matmul(integers(5, 8), integers(8, 6), outdtype="f32")


def test_epilogue(device):
    a, b, bias, rows = integers(2, 9, 16), integers(16, 12), integers(12, dtype="f4"), integers(9, 1)
    got = tilegen.matmul(
        a, b, epilogue="relu(acc + bias) * s - rows", bias=bias, s=0.5, rows=rows, device=device
    )
    assert_same(got, (np.maximum(a @ b + bias, 0) / 2 - rows).astype("f2"))


@pytest.mark.parametrize("adds_c", [False, True])
def test_gated(adds_c, device):
    a, b, c = integers(3, 9, 16), integers(16, 24), integers(3, 9, 24)
    gate, up = np.split((a @ b + adds_c * c).astype("f8"), 2, axis=-1)
    got = tilegen.matmul(a, b, c if adds_c else None, gated=True, epilogue="silu(acc0) * acc1", device=device)
    assert_allclose(got, gate / (1 + np.exp(-gate)) * up, rtol=1e-3, atol=1e-6)


def test_narrow_accumulators(device):
    a, b = np.zeros(32, "f2"), np.zeros(32, "f2")
    a[[0, 16]], b[[0, 16]] = (1, 2**-8), (1, 2**-9)
    for running, bits in ((False, 0x3F800040), (True, 0x3F800000)):
        got = tilegen.matmul(
            a, b, trunc_bits=8, accumulate_then_truncate=running, out_dtype="f32", device=device
        )
        assert got.view("u4") == bits


class Foreign:
    """A tensor of another library, which offers DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack__ = None


def test_any_dlpack_tensor_is_used_in_place(device):
    a, b, out = integers(8, 5).T, integers(8, 6), np.zeros((5, 6), "f2")
    tilegen.matmul(Foreign(a), Foreign(b), out=Foreign(out), device=device)
    assert_same(out, a @ b)


@pytest.mark.parametrize("library", [pytest.param(name, marks=ON_GPU) for name in ("cupy", "jax.numpy")])
def test_gpu_arrays_come_back_as_their_own_kind(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    arrays = pytest.importorskip(library)
    a, b, bias = integers(200, 64), integers(136, 64), integers(136)
    on_gpu = arrays.asarray(a)
    got = tilegen.matmul(on_gpu, arrays.asarray(b).T, epilogue="acc + bias", bias=arrays.asarray(bias))
    assert type(got) is type(on_gpu)
    assert got.__dlpack_device__() == on_gpu.__dlpack_device__() != a.__dlpack_device__()
    assert_same(np.array(got.tolist(), "f2"), a @ b.T + bias)


def test_a_linear_layer_on_a_batch_is_one_launch():
    simulator = tilegen.Simulator("sm_80")
    config = tilegen.Config(arch="sm_80", recipe="mma", tile=[32, 32, 32], split_k=1)
    tilegen.matmul(integers(2, 3, 4, 32), integers(32, 32).T, config=config, device=simulator)
    assert simulator.stats.launches == 1
    assert simulator.stats.global_written_bytes == 2 * 3 * 4 * 32 * 2


def test_threads(device):
    b = integers(16, 16)
    inputs = [integers(1 + seed % 4, 16, seed=seed) for seed in range(16)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for a, got in zip(
            inputs, pool.map(lambda a: tilegen.matmul(a, b, device=device), inputs), strict=True
        ):
            assert_same(got, a @ b)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"b": integers(7, 6)}, "8 columns must match b's 7 rows"),
        ({"b": integers(8, 6, dtype="f4")}, "same type"),
        ({"b": integers(8, 6, dtype="c8")}, "complex64"),
        ({"c": integers(6)}, "epilogue"),
        ({"beta": 2}, "no c"),
        ({"out_dtype": "tf32"}, "use f32"),
        ({"c": np.ones((5, 6), bool)}, "int8"),
        ({"out": integers(6, 5)}, r"\(6, 5\)"),
        ({"out": np.broadcast_to(integers(6), (5, 6))}, "writable"),
        ({"epilogue": "acc + x", "x": integers(5)}, "broadcast"),
        ({"epilogue": "acc + y"}, "y"),
        ({"trunc_bits": 23}, "22"),
        ({"config": tilegen.Config(recipe="best")}, "wgmma"),
        ({"config": tilegen.Config(arch="sm_80", recipe="wgmma")}, "sm_90a"),
        ({"device": "cuda"}, "'auto'"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(tilegen.InputError, match=words):
        tilegen.matmul(**{"a": integers(5, 8), "b": integers(8, 6), "device": "sim", **options})


def test_a_misspelt_option_is_not_taken_for_an_argument():
    with pytest.raises(TypeError, match="aplha"):
        tilegen.matmul(integers(5, 8), integers(8, 6), aplha=2)
    with pytest.raises(TypeError, match="truncbits"):
        tilegen.matmul(integers(5, 8), integers(8, 6), epilogue="relu(acc)", truncbits=20)
    with pytest.raises(TypeError, match="not None"):
        tilegen.matmul(integers(5, 8), integers(8, 6), epilogue="acc * s", s=None)


def test_tile_kernel(device):
    kernel = tilegen.Kernel.from_file(AXPY, {"ROWS": 8}, device=device)
    x, y, old = integers(21, 40, dtype="f4"), integers(21, 40, dtype="f4", seed=1), np.zeros((21, 40), "f2")
    before = y.copy()
    kernel({"y": y, "old": old}, x=x, scale=3)
    assert_same(y, 3 * x + before)
    assert_same(old, before.astype("f2"))
    assert ".entry" in kernel.emit("ptx")
    assert kernel.emit("cubin").startswith(b"\x7fELF")


def test_tile_kernel_writes_only_its_outputs():
    x = integers(4, 8, dtype="f4")
    with pytest.raises(tilegen.InputError, match="writes y"):
        tilegen.Kernel.from_file(AXPY, device="sim")({"old": x.astype("f2")}, x=x, y=x.copy(), scale=1)


def test_tile_errors_have_a_place():
    with pytest.raises(tilegen.InputError, match=r"mine\.tile:1:"):
        tilegen.Kernel("nonsense", file_name="mine.tile").emit("ir")

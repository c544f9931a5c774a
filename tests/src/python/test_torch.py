import re
import subprocess
import sys
from pathlib import Path

import pytest

import tilegen

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad  # noqa: E402
from torch.nn.functional import linear  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import tilegen.torch as tt  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::tilegen.SimulatorWarning")
assert_close = torch.testing.assert_close


@pytest.fixture
def make(torch_device):
    torch.manual_seed(0)

    def make(*shape, dtype=torch.float32, grad=False):
        return torch.randint(-3, 4, shape).to(torch_device, dtype).requires_grad_(grad)

    return make


@pytest.mark.parametrize(
    "shapes", [[(5, 8), (8, 6)], [(2, 5, 8), (8, 6)], [(5, 8), (2, 8, 6)], [(8,), (8, 6)], [(2, 5, 8), (8,)]]
)
def test_values_and_gradients(shapes, make):
    inputs = [make(*shape, grad=True) for shape in shapes]
    ours, theirs = tt.matmul(*inputs), torch.matmul(*inputs)
    assert_close(ours, theirs, rtol=0, atol=0)
    grad = make(*theirs.shape)
    assert_close(
        torch.autograd.grad(ours, inputs, grad), torch.autograd.grad(theirs, inputs, grad), rtol=0, atol=0
    )


def test_linear_is_a_drop_in(make, torch_device):
    theirs, ours = torch.nn.Linear(16, 8, device=torch_device), tt.Linear(16, 8, device=torch_device)
    ours.load_state_dict(theirs.state_dict())
    x = make(2, 3, 16)
    assert_close(ours(x), theirs(x))
    for layer in (ours, theirs):
        layer(x).square().sum().backward()
    assert_close(
        [ours.weight.grad, ours.bias.grad], [theirs.weight.grad, theirs.bias.grad], rtol=1e-4, atol=1e-4
    )
    with torch.autocast(torch_device, torch.bfloat16):
        assert_close(ours(x), theirs(x), rtol=0.02, atol=0.02)


def test_opcheck(make):
    a, b, bias = make(5, 8, grad=True), make(8, 6, grad=True), make(6, grad=True)
    torch.library.opcheck(torch.ops.tilegen.matmul.default, (a, b))
    torch.library.opcheck(torch.ops.tilegen.linear.default, (a, make(6, 8, grad=True), bias))
    fused = (a.detach(), b.detach(), "acc * s + bias", "bias s", [bias.detach()], [2.0], False, None)
    torch.library.opcheck(torch.ops.tilegen.fused_matmul.default, fused)


def test_a_mask_may_be_boolean(make):
    a, b, keep = make(5, 8), make(8, 6), make(6, 5).t() > 0
    assert_close(tt.fused_matmul(a, b, "keep ? acc : 0", keep=keep), a @ b * keep)


def test_fused_matmul_compiles_whole(make):
    def swiglu(x, weight):
        return tt.fused_matmul(x, weight.t(), "silu(acc0) * acc1 * s", gated=True, s=2)

    x, weight = make(5, 16), make(12, 16)
    gate, up = (x @ weight.t()).chunk(2, dim=-1)
    compiled = torch.compile(swiglu, fullgraph=True, backend="aot_eager")
    assert_close(compiled(x, weight), torch.nn.functional.silu(gate) * up * 2, rtol=1e-5, atol=1e-5)


def test_llama_gives_the_same_logits(torch_device):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=128, use_cache=False, **sizes)
    model = transformers.LlamaForCausalLM(config).to(torch_device, torch.bfloat16).eval()
    tokens = torch.randint(128, (2, 8), device=torch_device)
    with torch.no_grad():
        wanted = model(tokens).logits
        tt.replace_linears(model)
        assert sum(type(module) is tt.Linear for module in model.modules()) == 8
        assert_close(model(tokens).logits, wanted, rtol=0.02, atol=0.01)
        compiled = torch.compile(model, fullgraph=True, backend="inductor" if tokens.is_cuda else "aot_eager")
        assert_close(compiled(tokens).logits, wanted, rtol=0.02, atol=0.01)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_graph_on_a_side_stream():
    x, weight = (torch.randn(256, 512, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    tt.linear(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = tt.linear(x, weight)
    x.normal_()
    graph.replay()
    assert_close(y, (x.float() @ weight.float().t()).bfloat16())


def test_the_distributed_example():
    example = Path(__file__).parents[3] / "docs/examples/column_parallel.py"
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command = [*launcher, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", example]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "2 ranks" in done.stdout


@pytest.mark.parametrize(
    "command", ["torch_fused.py --no-compile", "torch_llama.py --layers=1 --backend=aot_eager"]
)
def test_the_benchmarks_rehearse(command):
    script, *flags = command.split()
    path = Path(__file__).parents[2] / "benchmarks" / script
    done = subprocess.run(
        [sys.executable, path, "--small", *flags], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "A rehearsal" in done.stdout


# ---- Calls that skip the dispatcher ----


def refuse(*args, **kwargs):
    raise AssertionError("the call took the long way")


def assert_same(got, wanted):
    assert_close(got, wanted, rtol=0, atol=0)


def test_plain_calls_skip_the_dispatcher(make, torch_device, monkeypatch):
    if torch_device == "cpu" and torch.cuda.is_available():
        pytest.skip("host tensors are copied to the GPU")
    x, weight, bias = make(2, 5, 8), torch.nn.Parameter(make(6, 8)), make(6)
    monkeypatch.setattr(tt._matmul, "matmul", refuse)
    assert_same(torch.ops.tilegen.linear(x, weight, bias), linear(x, weight, bias))
    monkeypatch.setattr(tt, "_linear_op", refuse)
    monkeypatch.setattr(tt, "_matmul_op", refuse)
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            ours, theirs = tt.linear(x, weight, bias), linear(x, weight, bias)
            assert_same([ours, tt.matmul(x, weight.t())], [theirs, x @ weight.t()])
            assert ours.requires_grad == theirs.requires_grad
    with torch.autocast(torch_device, torch.bfloat16):
        assert_same(tt.linear(x, weight, bias), linear(x, weight, bias))


def test_equal_shapes_do_not_share_a_product(make):
    def variants():
        yield from (make(8, 8), make(8, 8).t(), make(8, 16)[:, 8:], make(8, 16)[:, ::2])
        yield from (make(65)[1:].view(8, 8), make(8).expand(8, 8), make(8, 8)._neg_view())
        yield torch._efficientzerotensor((8, 8), device=make(1).device)

    plain = make(8, 8)
    for odd in [*variants(), *variants()]:
        for a, b in ((odd, plain), (plain, odd)):
            assert_same(tt.matmul(a, b), a.clone() @ b.clone())
            assert_same(tt.linear(a, b), linear(a.clone(), b.clone()))
        assert_same(tt.linear(plain, plain, odd), linear(plain, plain) + odd)
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        assert_same(tt.matmul(plain.to(dtype), plain.to(dtype)), (plain @ plain).to(dtype))
        assert_same(tt.linear(plain, plain, plain[0].to(dtype)), linear(plain, plain, plain[0]))
    assert_same(tt.matmul(plain.char(), plain.char()), (plain @ plain).int())


@pytest.mark.parametrize(
    "shapes",
    [[(2, 1, 5, 8), (3, 8, 6)], [(0, 8), (8, 6)], [(5, 0), (0, 6)], [(8,), (8,)], [(1, 8), (8, 1)]],
)
def test_unusual_shapes(shapes, make):
    a, b = (make(*shape) for shape in shapes)
    assert_same(tt.matmul(a, b), a @ b)
    if b.ndim < 3:
        assert_same(tt.linear(a, b.t()), a @ b)
    assert tt.matmul(a.to("meta"), b.to("meta")).shape == (a @ b).shape


def test_errors_are_the_operators(make):
    a = make(8, 8)
    for b in (make(4, 4), a.half(), a.bool(), a.to_sparse(), make(2, 8, 8), make()):
        with pytest.raises((RuntimeError, tilegen.InputError)) as wanted:
            torch.ops.tilegen.linear.default(a, b, None)
        with pytest.raises(wanted.type, match=re.escape(str(wanted.value))):
            tt.linear(a, b)


@pytest.mark.parametrize("wanted", [(0,), (1,), (2,), (0, 1, 2)])
def test_first_and_second_gradients_of_linear(wanted, make):
    inputs = [make(*shape, grad=i in wanted) for i, shape in enumerate([(2, 5, 8), (6, 8), (6,)])]
    leaves = [inputs[i] for i in wanted]

    def gradients(function):
        first = torch.autograd.grad(function(*inputs).relu_().square().sum(), leaves, create_graph=True)
        return first, torch.autograd.grad(sum(grad.sum() for grad in first), leaves)

    assert_same(gradients(tt.linear), gradients(linear))
    assert_same(gradients(lambda *x: checkpoint(tt.linear, *x, use_reentrant=False)), gradients(linear))


def test_a_changed_operand_is_noticed_by_backward(make):
    x, weight = make(5, 8), make(6, 8, grad=True)
    y = tt.linear(x, weight)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.filterwarnings("ignore:.*(jit|batching rule)")
def test_observers_see_the_operator(make, monkeypatch):
    class FunctionMode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return function(*args, **kwargs or {})

    class DispatchMode(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return function(*args, **kwargs or {})

    class Subclass(torch.Tensor):
        pass

    inputs, calls, operator = [make(5, 8), make(6, 8), make(6)], [], tt._linear_op
    wanted = linear(*inputs)
    monkeypatch.setattr(tt, "_linear_op", lambda *args: calls.append(args) or operator(*args))

    def check(result):
        assert calls
        calls.clear()
        assert_same(result.as_subclass(torch.Tensor), wanted)

    for observer in (FunctionMode, DispatchMode, torch.autograd.profiler.profile, forward_ad.dual_level):
        with observer():
            result = tt.linear(*inputs)
        check(result)
    for index in range(3):
        check(tt.linear(*(x.as_subclass(Subclass) if i == index else x for i, x in enumerate(inputs))))
    check(torch.vmap(tt.linear, (0, None, None))(*inputs))
    if hasattr(torch.jit, "trace"):
        check(torch.jit.trace(tt.linear, tuple(map(torch.zeros_like, inputs)), check_trace=False)(*inputs))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_the_tf32_switch_is_read_at_each_call():
    a, identity = torch.full((64, 64), 1 + 2**-20, device="cuda"), torch.eye(64, device="cuda")
    try:
        for precision, wanted in [("highest", a), ("high", a.round()), ("highest", a)]:
            torch.set_float32_matmul_precision(precision)
            assert_same(tt.matmul(a, identity), wanted)
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two GPUs")
def test_each_gpu_has_its_own_product():
    a = torch.randint(-3, 4, (64, 64)).float()
    for gpu in (0, 1, 0):
        assert_same(tt.matmul(a.cuda(gpu), a.cuda(gpu)), (a @ a).cuda(gpu))
    with pytest.raises(tilegen.InputError, match="different devices"):
        tt.matmul(a.cuda(0), a.cuda(1))

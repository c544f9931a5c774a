import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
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

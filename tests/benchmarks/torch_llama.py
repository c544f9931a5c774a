"""Swaps the linear layers of a bf16 Llama with random weights and Llama-3-8B's layer sizes, and times it."""

import argparse
import copy
import functools

import torch
from torch.nn.functional import linear
from torch_timing import Run, check, check_replay

import tilegen.torch as tt

# Both models round to bf16 at every step, and a few layers amplify the differences.
TOLERANCE = 0.05


@functools.cache
def make_models(run):
    """The original and the swapped model, and a prompt."""
    import transformers  # slow, and the host's costs do without it
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    # Under a name of its own, attention is causal with no mask, whose making differs in a graph capture.
    transformers.AttentionInterface.register("unmasked", sdpa_attention_forward)
    config = transformers.LlamaConfig(
        vocab_size=128 if run.small else 128256,
        hidden_size=64 if run.small else 4096,
        intermediate_size=96 if run.small else 14336,
        num_attention_heads=4 if run.small else 32,
        num_key_value_heads=1 if run.small else 8,
        num_hidden_layers=run.options.layers,
        max_position_embeddings=8192,
    )
    with torch.device(run.device):
        original = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16, attn_implementation="unmasked"
        ).eval()
    swapped = tt.replace_linears(copy.deepcopy(original))
    count = sum(type(module) is tt.Linear for module in swapped.modules())
    prompt = torch.randint(config.vocab_size, (1, 8 if run.small else run.options.tokens), device=run.device)
    print(f"\n{config.num_hidden_layers} layers with {count} swapped Linears; {prompt.numel()} tokens")
    return original, swapped, prompt


def all_logits(model, prompt):
    return model(prompt, use_cache=False).logits


def report_error(how, error):
    print(f"Logits {how}: relative RMS difference from the original's {error:.2g}")


def logits(run):
    original, swapped, prompt = make_models(run)
    wanted = all_logits(original, prompt)
    report_error("in eager mode", check(all_logits(swapped, prompt), wanted, TOLERANCE))
    replay, [got] = run.capture(lambda: [all_logits(swapped, prompt)])
    prompt.copy_(prompt.flip(1))  # a product that the graph missed would keep its old result
    report_error("in a CUDA graph", check_replay(replay, got, all_logits(original, prompt), TOLERANCE))


def compiled(run):
    original, swapped, prompt = make_models(run)
    wanted = all_logits(original, prompt)
    # Compiling changes how the other layers round, so the original is the control.
    for name, model in {"swapped": swapped, "original": original}.items():
        got = all_logits(torch.compile(model, fullgraph=True, backend=run.options.backend), prompt)
        how = f"of the {name} model under torch.compile(fullgraph=True) with {run.options.backend}"
        report_error(how, check(got, wanted, TOLERANCE))


def prefill(model, prompt):
    return lambda: [model(prompt, use_cache=False, logits_to_keep=1).logits]


def step(model, prompt):
    """The token after the prompt, again and again."""
    past = model(prompt[:, :-1], use_cache=True, logits_to_keep=1).past_key_values

    def work():
        cache = copy.copy(past)
        cache.layers = [copy.copy(layer) for layer in past.layers]  # a step replaces their tensors
        return [model(prompt[:, -1:], past_key_values=cache, use_cache=True).logits]

    return work


def repeat(work, count):
    for _ in range(count):
        work()


def report_speed(title, tokens, times):
    original, swapped = (1e6 * tokens / times[name] for name in ("original", "swapped"))
    print(f"  {title:20} {original:10.0f} {swapped:10.0f} {swapped / original:8.3f}")


def time_stage(run, stage):
    original, swapped, prompt = make_models(run)
    works = {"original": stage(original, prompt), "swapped": stage(swapped, prompt)}
    tokens, count = (prompt.numel(), 2) if stage is prefill else (1, 8)
    [wanted] = works["original"]()
    check(works["swapped"]()[0], wanted, TOLERANCE)
    times = run.medians(lambda work: run.host_us(lambda: repeat(work, count), wait=True) / count, works)
    report_speed(f"{stage.__name__}, eager", tokens, times)
    replays = {}
    for name, work in works.items():
        replays[name], [got] = run.capture(work)
        check_replay(replays[name], got, wanted, TOLERANCE)
    report_speed(f"{stage.__name__}, CUDA graph", tokens, run.medians(run.replay_us, replays))


def speed(run):
    make_models(run)
    print(f"\n{'Tokens a second':22} {'original':>10} {'swapped':>10} {'ratio':>8}")
    for stage in (prefill, step):
        run.attempt(stage.__name__, time_stage, run, stage)


def host_calls(run, m, n, k, requires_grad):
    """Each pair is PyTorch's call and ours."""
    x, layer = run.normal(m, k), torch.nn.Linear(k, n, device=run.device, dtype=torch.bfloat16)
    ours = tt.replace_linears(copy.deepcopy(layer.requires_grad_(requires_grad)))
    weight, bias = layer.weight, layer.bias
    b, operator = weight.t(), torch.ops.tilegen.linear.default
    return {
        "mm, matmul": (lambda: torch.mm(x, b), lambda: tt.matmul(x, b)),
        "linear": (lambda: linear(x, weight), lambda: tt.linear(x, weight)),
        "linear with a bias": (lambda: linear(x, weight, bias), lambda: tt.linear(x, weight, bias)),
        "Linear with a bias": (lambda: layer(x), lambda: ours(x)),
        "linear, by dispatcher": (lambda: linear(x, weight), lambda: operator(x, weight, None)),
    }


def host(run):
    # A batch is far shorter than the driver's queue, so that no call waits for the GPU.
    sizes, batch = ((8, 16, 16), 2) if run.small else ((256, 1024, 512), 64)
    print(f"\n{'Host microseconds a call, ' + 'x'.join(map(str, sizes)):42} {'PyTorch':>8} {'tilegen':>8}")
    for requires_grad in (False, True):
        with torch.enable_grad():
            pairs = host_calls(run, *sizes, requires_grad)
            for theirs, ours in pairs.values():
                check(ours(), theirs())
            calls = {(name, side): call for name, pair in pairs.items() for side, call in enumerate(pair)}
            times = run.medians(lambda call: run.host_us(lambda: repeat(call, batch)) / batch, calls, 41)
        for name in pairs:
            title = name + ", requires_grad" * requires_grad
            print(f"  {title:40} {times[name, 0]:8.1f} {times[name, 1]:8.1f}")


def main():
    parts = {part.__name__: part for part in (host, logits, speed, compiled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=2048, help="in the prompt")
    parser.add_argument("--backend", default="inductor", help="of torch.compile; aot_eager is quicker")
    run = Run(parser, parts)
    for part in run.parts:
        run.attempt(part, parts[part], run)
    run.finish()


if __name__ == "__main__":
    main()

"""A linear layer whose output columns are split among the ranks of torch.distributed.

Usage: torchrun --nproc-per-node 2 column_parallel.py
Each rank takes a GPU. With too few, tensors stay on the host, and are multiplied on GPU 0 or in the
simulator. All ranks share one disk cache, so rank 0 compiles the kernel and the others read it.
"""

import os

import torch
import torch.distributed as dist

import tilegen.torch

TOKENS, FEATURES, COLUMNS_PER_RANK = 16, 128, 64


def main() -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
    dist.init_process_group("nccl" if on_gpus else "gloo", device_id=device if on_gpus else None)
    rank, ranks = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)  # every rank makes the same input and the same whole weight
    x = torch.randn(TOKENS, FEATURES).to(device, torch.bfloat16)
    weight = torch.randn(ranks * COLUMNS_PER_RANK, FEATURES).to(device, torch.bfloat16)
    shard = weight.chunk(ranks)[rank]

    if rank == 0:
        tilegen.torch.linear(x, shard)
    dist.barrier()
    own = tilegen.torch.linear(x, shard)
    parts = [torch.empty_like(own) for _ in range(ranks)]
    dist.all_gather(parts, own)

    torch.testing.assert_close(torch.cat(parts, dim=-1), (x.float() @ weight.float().T).bfloat16())
    if rank == 0:
        print(f"{ranks} ranks on {device.type} agree with PyTorch")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

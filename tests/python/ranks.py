"""One rank of two under torchrun. Trains for an epoch; rank 0 prints what each rank received."""

import json
import os
import sys

import torch
import torch._dynamo  # DistributedDataParallel would import it, and it then holds on to the group.
import torch.distributed as distributed
from torch.utils.data import DataLoader

import shardc

path, meeting = sys.argv[1:]
rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=world_size)
data = shardc.open(path)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(len(data.vocab), 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

steps = []
loader = data["train"].padded().loader(batch_size=2, seed=7, rank=rank, world_size=world_size)
for batch in DataLoader(loader, batch_size=None, num_workers=1):
    counts = batch["mask"] & (batch["index"] >= 0)[:, None]
    # The ranks synchronise in each backward pass, so a rank with an extra step would hang.
    model(batch["ids"])[counts].square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    steps.append(batch["index"].tolist())

results = [None] * world_size
distributed.all_gather_object(results, {"steps": steps, "weights": model.module.weight.tolist()})
if rank == 0:
    print(json.dumps(results))
# Gloo's threads end with the last reference to the group. One that outlives Python can abort it.
del model
distributed.destroy_process_group()

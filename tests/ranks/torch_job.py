"""DDP training that rank 1's death cuts short in its second epoch, and that goes on from any checkpoint it finds."""

import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist

from feedline.plugin.pytorch import FeedlineLoader
from tests.ranks.support import AUTO, SIZE, example, photos, record, rows, share_of_machine

CHECKPOINT, SAVED_AT, KILLED_AT = Path("checkpoint.pt"), (1, 0), (1, 1)


def score(images):
    return images.double().mean(dim=(1, 2, 3))


def evaluate():
    totals, batches = torch.zeros(2, dtype=torch.float64), []
    for images, indices in FeedlineLoader(photos(reader=AUTO | {"random_shuffle": False})):
        step = torch.tensor([score(images).sum(), len(images)])
        dist.all_reduce(step)  # it would never end if the ranks' steps differed
        totals += step
        batches.append(indices.tolist())
    return {"scored": batches, "metric": (totals[0] / totals[1]).item()}


def main():
    loader = FeedlineLoader(photos())  # before the group is made
    if is_resumed := CHECKPOINT.exists():
        dist.init_process_group("gloo")
    else:
        example("PyTorch")
    rank, name = dist.get_rank(), "resumed" if is_resumed else "first"

    # Each weight ends as the number of times that its sample was trained on, by any rank.
    visits = torch.nn.Embedding.from_pretrained(torch.zeros(SIZE, 1), freeze=False)
    if is_resumed:
        saved = torch.load(CHECKPOINT, weights_only=True)
        visits.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
    model = torch.nn.parallel.DistributedDataParallel(visits)
    optimizer = torch.optim.SGD(model.parameters(), lr=dist.get_world_size(), maximize=True)

    results = evaluate() | {"length": len(loader), "epochs": []}
    for epoch in range(loader.state_dict()["epoch"], 2):
        results["epochs"].append([])
        for step, (images, indices) in enumerate(loader):
            optimizer.zero_grad()
            model(indices).sum().backward()
            optimizer.step()
            results["epochs"][-1].append(rows(images, indices))
            results |= share_of_machine(loader.pipeline) | {"visits": visits.weight.flatten().tolist()}
            record(".", name, rank, **results)
            if not is_resumed and (epoch, step) == SAVED_AT and rank == 0:
                torch.save({"model": visits.state_dict(), "loader": loader.state_dict()}, CHECKPOINT)
            if not is_resumed and (epoch, step) == KILLED_AT:
                dist.barrier()
                if rank == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

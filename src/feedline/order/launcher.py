"""This process's place among the ranks that a launcher started."""

import os
import re
import sys
from typing import Literal, NamedTuple

from feedline.core.errors import PipelineError

# Rank, ranks, rank on this machine, ranks on this machine: for torchrun, Open MPI and Slurm's srun.
_VARIABLES = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)
_USUAL_MOST_PER_MACHINE = 8


class Ranks(NamedTuple):
    rank: int | None = 0  # None if a launcher has said only how many there are
    world_size: int = 1
    local_rank: int = 0
    local_size: int = 1


def _number(variable: str) -> int | None:
    found = re.match(r"\d+", os.environ.get(variable, ""))  # Slurm writes "4(x2)"
    return int(found[0]) if found else None


def launched_ranks() -> Ranks:
    known = ([_number(variable) for variable in variables] for variables in _VARIABLES)
    rank, world_size, local_rank, local_size = next((values for values in known if values[1]), [0, 1, None, None])
    if rank is None and _number("NODE_RANK") == 0:  # Lightning's own launcher says no more until its group is made
        rank = local_rank
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        rank, world_size = distributed.get_rank(), distributed.get_world_size()
    local_size = local_size or min(world_size or 1, _USUAL_MOST_PER_MACHINE)
    return Ranks(rank, world_size or 1, ((rank or 0) if local_rank is None else local_rank) % local_size, local_size)


def choose_shard(shard_id: int | None, num_shards: int | Literal["auto"] | None, ranks: Ranks) -> tuple[int, int]:
    if num_shards == "auto":
        if ranks.world_size > 1 and ranks.rank not in range(ranks.world_size):
            raise PipelineError(
                f"The launcher reports {ranks.world_size} ranks but not which this is. Pass shard_id and num_shards."
            )
        return ranks.rank or 0, ranks.world_size
    if num_shards is None and ranks.world_size > 1:
        raise PipelineError(
            f"This process is one of {ranks.world_size} ranks, but the reader says nothing about shards. Pass it "
            'num_shards="auto" to give each rank its own part, or num_shards=1 to give every rank all the data.'
        )
    return shard_id or 0, num_shards or 1

"""This process's place among the ranks that a launcher started."""

from typing import Literal, NamedTuple

from feedline.core.errors import PipelineError
from feedline.order import reports


class Ranks(NamedTuple):
    rank: int | None = 0  # None if a launcher has said only how many there are
    world_size: int = 1
    local_rank: int = 0
    local_size: int = 1
    binds_cores: bool = False  # whether the launcher is one that gives each rank cores of its own


def launched_ranks() -> Ranks:
    given = [report for ask in reports.BY_PRECEDENCE if (report := ask()).world_size]
    if not given:
        return Ranks()
    rank, world_size = given[0].rank, given[0].world_size or 1
    # A launcher that counts other ranks started something else, such as the process that spawned these.
    agreeing = [report for report in (reports.torchrun(), *given) if report.world_size in (None, world_size)]
    local_size = next(
        (report.local_size for report in agreeing if report.local_size), min(world_size, given[0].likely_local_size)
    )
    local_rank = next((report.local_rank for report in agreeing if report.local_rank is not None), rank or 0)
    return Ranks(rank, world_size, local_rank % local_size, local_size, any(report.binds_cores for report in agreeing))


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

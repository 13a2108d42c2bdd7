import sys
from types import SimpleNamespace

import pytest

from feedline import PipelineError
from feedline.order.launcher import Ranks, launched_ranks
from tests.runtime.support import indices, numbered, shards

AUTO = {"num_shards": "auto"}


@pytest.fixture
def launch(monkeypatch):
    def launch(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return launch


@pytest.mark.parametrize(
    ("variables", "ranks"),
    [
        ({}, Ranks(0, 1, 0, 1)),
        ({"RANK": 5, "WORLD_SIZE": 8, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 4}, Ranks(5, 8, 1, 4)),
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2}, Ranks(1, 2, 1, 2)),
        ({"SLURM_PROCID": 6, "SLURM_STEP_NUM_TASKS": 8, "SLURM_STEP_TASKS_PER_NODE": "4(x2)"}, Ranks(6, 8, 2, 4)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, Ranks(0, 1, 0, 1)),  # a batch script, without srun
        ({"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1, "RANK": 1, "WORLD_SIZE": 2}, Ranks(1, 2, 1, 2)),
        ({"NODE_RANK": 0, "LOCAL_RANK": 1, "WORLD_SIZE": 2}, Ranks(1, 2, 1, 2)),  # Lightning
        ({"NODE_RANK": 1, "LOCAL_RANK": 1, "WORLD_SIZE": 4}, Ranks(None, 4, 1, 4)),
        ({"RANK": "", "WORLD_SIZE": "many"}, Ranks(0, 1, 0, 1)),
    ],
)
def test_launcher_variables(launch, variables, ranks):
    launch(**variables)
    assert launched_ranks() == ranks


def test_an_initialised_process_group_is_asked(monkeypatch):
    group = SimpleNamespace(
        is_available=lambda: True, is_initialized=lambda: True, get_rank=lambda: 2, get_world_size=lambda: 3
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    assert launched_ranks() == Ranks(2, 3, 2, 3)


@pytest.mark.parametrize("early_use", [len, lambda p: p.state_dict(), lambda p: next(iter(p)), lambda p: p.run()])
def test_ranks_may_start_after_the_pipeline_is_made_or_peeked_at(launch, early_use):
    expected, pipeline = indices(shards(24, 2)[1]), numbered(24, AUTO, seed=3)
    early_use(pipeline)
    launch(RANK=1, WORLD_SIZE=2, LOCAL_WORLD_SIZE=4096)
    assert len(pipeline) == 3
    assert indices(pipeline) == expected
    assert pipeline.stats()["threads"] == 1


def test_a_reader_must_say_something_about_shards_under_a_launcher(launch):
    launch(RANK=1, WORLD_SIZE=2)
    with pytest.raises(PipelineError, match=r'num_shards="auto".*num_shards=1'):
        numbered(8).run()
    assert sorted(indices(numbered(8, {"num_shards": 1}))) == list(range(8))


@pytest.mark.parametrize("rank", ["", 2])
def test_auto_needs_a_possible_rank(launch, rank):
    launch(RANK=rank, WORLD_SIZE=2)
    with pytest.raises(PipelineError, match="shard_id"):
        numbered(8, AUTO).run()


@pytest.mark.parametrize(
    "reader", [{"num_shards": 2}, {"shard_id": 2, "num_shards": 2}, {"shard_id": 1}, {"shard_id": 0} | AUTO]
)
def test_impossible_shards(reader):
    with pytest.raises(PipelineError, match="shard_id"):
        numbered(8, reader)

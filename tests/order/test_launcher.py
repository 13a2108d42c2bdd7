import json
import sys
from types import SimpleNamespace

import pytest

from feedline import PipelineError
from feedline.order.launcher import Ranks, launched_ranks
from tests.runtime.support import indices, numbered, shards

AUTO = {"num_shards": "auto"}


def slurm(rank, size, per_node, node, local_rank):
    names = "PROCID", "STEP_NUM_TASKS", "STEP_TASKS_PER_NODE", "NODEID", "LOCALID"
    return {f"SLURM_{name}": value for name, value in zip(names, (rank, size, per_node, node, local_rank), strict=True)}


def tf_config(job, index, **cluster):
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})}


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
        ({"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2}, Ranks(1, 2, 1, 2, True)),
        ({"SLURM_PROCID": 6, "SLURM_STEP_NUM_TASKS": 8, "SLURM_STEP_TASKS_PER_NODE": "4(x2)"}, Ranks(6, 8, 2, 4, True)),
        (slurm(8, 9, "2(x2),5", node=2, local_rank=4), Ranks(8, 9, 4, 5, True)),
        (slurm(3, 9, "2(x2),5", node=1, local_rank=1), Ranks(3, 9, 1, 2, True)),
        (slurm(0, 1, "1", node=0, local_rank=0) | {"RANK": 3, "WORLD_SIZE": 4}, Ranks(3, 4, 3, 4)),
        (tf_config("worker", 2, worker=["a:1", "b:1", "b:2", "c:1"]), Ranks(2, 4, 1, 2)),
        (tf_config("worker", 0, worker=["[::1]:2", "b:1"], chief=["localhost:1"]), Ranks(1, 3, 1, 2)),
        (tf_config("chief", 0, worker=["b:1"], chief=["a:1"], evaluator=["a:2"]), Ranks(0, 2, 0, 1)),
        (tf_config("evaluator", 0, worker=["a:1", "b:1"], evaluator=["c:1"]), Ranks()),
        (tf_config("worker", 1, worker=["a:1", "b:1"], ps=["c:1"]), Ranks()),
        (tf_config("worker", 2, worker=["a:1", "b:1"]), Ranks(None, 2, 0, 2)),
        (tf_config("worker", 1, worker=["a:1", "b:1"]) | {"LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 2}, Ranks(1, 2, 1, 2)),
        ({"TF_CONFIG": "{}"}, Ranks()),
        ({"TF_CONFIG": "[not JSON"}, Ranks()),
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


@pytest.mark.parametrize(
    ("platform", "devices", "variables", "local"),
    [
        ("tpu", 4, {}, (0, 1)),
        ("gpu", 4, {}, (0, 1)),
        ("gpu", 1, {}, (3, 4)),
        ("cpu", 1, {}, (7, 8)),
        ("gpu", 1, slurm(7, 16, "2(x8)", node=3, local_rank=1), (1, 2)),
    ],
)
def test_jax_processes_on_a_machine_of_four_gpus(monkeypatch, launch, platform, devices, variables, local):
    jax = SimpleNamespace(
        distributed=SimpleNamespace(is_initialized=lambda: True),
        process_index=lambda: 7,
        process_count=lambda: 16,
        local_devices=lambda: [SimpleNamespace(platform=platform)] * devices,
    )
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setattr("glob.glob", lambda _: [f"/dev/nvidia{number}" for number in range(4)])
    launch(**variables)
    assert launched_ranks()[:4] == (7, 16, *local)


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

"""Two ranks take two epochs, and then the rest of the second again, from the state after its first step."""

import json
import tempfile

import pytest

from tests.plugin.support import order
from tests.ranks.support import SIZE, assert_cores_divided, assert_dealt_out, prepare, recorded, run_job, unsharded
from tests.runtime.support import output_of


def assert_epochs_are_dealt_out(folder, ranks, rest=slice(8, None)):
    expected = unsharded(folder)
    for epoch, rows in enumerate(expected):
        assert_dealt_out([rank["epochs"][epoch] for rank in ranks], rows)
    assert_dealt_out([rank["rest"] for rank in ranks], expected[1][rest])
    assert_cores_divided(ranks)


def test_tf_distribute(tmp_path):
    run_job(prepare(tmp_path, "tensorflow"), "-m", "tests.ranks.tf_job")
    ranks = recorded(tmp_path, "tf", 2)
    assert_epochs_are_dealt_out(tmp_path, ranks)
    assert [rank["visits"] for rank in ranks] == [[2] * SIZE] * 2


def test_jax_processes(tmp_path):
    run_job(prepare(tmp_path, "jax"), "-m", "tests.ranks.jax_job")
    ranks = recorded(tmp_path, "jax", 2)
    assert_epochs_are_dealt_out(tmp_path, ranks, rest=slice(8, 16))  # global arrays, with the last batch dropped
    assert [rank["shape"] for rank in ranks] == [[8, 32, 32, 3]] * 2


def test_ray_train(tmp_path):
    with tempfile.TemporaryDirectory() as short:  # a socket's path has at most 107 bytes
        run_job(prepare(tmp_path, "ray"), "-m", "tests.ranks.ray_job", RAY_TMPDIR=short)
    ranks = recorded(tmp_path, "ray", 2)
    assert_epochs_are_dealt_out(tmp_path, ranks)
    assert ranks[0]["length_on_driver"] == 6


def test_a_strategys_input_pipelines_are_shards_even_without_a_launcher():
    pytest.importorskip("tensorflow")
    source = """
        import pytest, tensorflow as tf
        from feedline import PipelineError
        from feedline.plugin.tf import FeedlineDataset
        from tests.plugin.support import counting

        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        options = tf.distribute.InputOptions(
            experimental_replication_mode=tf.distribute.InputReplicationMode.PER_REPLICA
        )

        def by_replica(pipeline):
            batches = list(strategy.distribute_datasets_from_function(lambda _: FeedlineDataset(pipeline), options))
            return [tf.concat([batch.values[at] for _, batch in batches], 0).numpy().tolist() for at in range(2)]

        *_, (_, last) = strategy.distribute_datasets_from_function(lambda _: FeedlineDataset(counting(12)))
        assert [len(part) for part in last.values] == [4, 0]  # one pipeline for both, whose third batch is its last
        with pytest.raises(PipelineError, match="says nothing about shards"):
            by_replica(counting(21))
        print(by_replica(counting(21, {"num_shards": "auto"})))
    """
    assert json.loads(output_of(source)) == [order(1, 21)[::2], order(1, 21)[1::2]]

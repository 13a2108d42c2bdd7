"""Several devices and processes, which only a fresh interpreter can have. They talk over loopback."""

import concurrent.futures
import importlib.util
import json
import os
import socket
import subprocess
import sys
import textwrap

import pytest

from tests.plugin.support import order
from tests.runtime.support import REPOSITORY, output_of


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"{package} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@needs("jax")
def test_jax_processes_make_one_global_array():
    source = """
        import sys, jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        from feedline import PipelineError
        from feedline.plugin.jax import FeedlineLoader
        from tests.plugin.support import counting

        rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
        jax.config.update("jax_num_cpu_devices", 2)
        jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(
            address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
        )
        split, whole = (NamedSharding(Mesh(jax.devices(), ["data"]), PartitionSpec(*axes)) for axes in (["data"], []))
        own, everything = {"shard_id": rank, "num_shards": 2}, {"num_shards": 1}
        for pipeline, sharding, message in [
            (counting(16, everything), split, f"shard_id={rank}, num_shards=2"),
            (counting(16, own), whole, "shard_id=0, num_shards=1"),
            (counting(16, everything, seed=None), whole, "one `seed`"),
            (counting(18, own), split, "equal batches"),
        ]:
            try:
                iter(FeedlineLoader(pipeline, sharding))
                sys.exit(f"No error with {message}")
            except PipelineError as error:
                assert message in str(error), error
        assert next(iter(FeedlineLoader(counting(16, everything), whole)))[1].shape == (4,)
        batches = [batch for _, batch in FeedlineLoader(counting(16, own), split)]
        assert [batch.shape for batch in batches] == [(8,)] * 2
        print([row for batch in batches for shard in batch.addressable_shards for row in shard.data.tolist()])
    """
    port = free_port()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda rank: json.loads(output_of(source, rank, port)), range(2))
    assert (first, second) == (order(1, 16)[::2], order(1, 16)[1::2])


@needs("lightning")
def test_lightning_starts_its_ranks_after_the_loader_is_made(tmp_path):
    source = """
        import json, pathlib, sys
        from feedline.plugin.pytorch import FeedlineLoader
        from tests.plugin.support import counting
        from tests.plugin.test_lightning import fit

        loader = FeedlineLoader(counting(21, {"num_shards": "auto"}))
        next(iter(loader))
        model = fit(loader, strategy="ddp", devices=2, max_epochs=2)
        pathlib.Path(f"{model.global_rank}.json").write_text(json.dumps(model.seen))
        model.trainer.strategy.barrier()
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(source))
    paths = os.pathsep.join([str(REPOSITORY), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": paths, "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=180
    )
    assert result.returncode == 0, result.stderr
    epochs = order(1, 21), order(2, 21)[21:]
    for rank in range(2):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == epochs[0][rank::2] + epochs[1][rank::2]


@needs("tensorflow")
def test_a_mirrored_strategy_splits_each_batch():
    source = """
        import tensorflow as tf
        from feedline.plugin.tf import FeedlineDataset
        from tests.plugin.support import counting

        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        distributed = strategy.experimental_distribute_dataset(FeedlineDataset(counting(18)))
        parts = [part for _ in range(2) for _, batch in distributed for part in batch.values]
        print(tf.concat(parts, 0).numpy().tolist())
        loop = iter(strategy.experimental_distribute_dataset(FeedlineDataset(counting()).repeat()))
        next(loop)
    """
    assert json.loads(output_of(source)) == order(2, 18)


@needs("tensorflow")
@pytest.mark.parametrize("backend", [pytest.param(name, marks=needs(name)) for name in ("jax", "torch")])
def test_keras_on_another_back_end_peeks_and_loses_nothing(backend):
    source = """
        import keras
        from feedline.plugin.tf import FeedlineDataset
        from tests.plugin.support import restored

        class Total(keras.metrics.Sum):
            def update_state(self, labels, _, sample_weight=None):
                super().update_state(labels)

        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("adam", "mse", metrics=[Total(name="total")])
        print(model.fit(FeedlineDataset(restored(0, 8)), epochs=2, shuffle=False, verbose=0).history["total"])
    """
    totals = json.loads(output_of(source, env=os.environ | {"KERAS_BACKEND": backend}))
    assert totals == [sum(order(1)[8:]), sum(range(20))]

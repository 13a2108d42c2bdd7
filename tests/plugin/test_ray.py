"""On a cluster of two nodes. A worker takes seconds to start, so tests share workers where they can."""

import contextlib
import gc
import json
import os
import pickle
import random
import re
import signal
import threading

import numpy as np
import pytest

ray = pytest.importorskip("ray")
from ray.cluster_utils import Cluster

from feedline import DataError, PipelineError, Ragged, fn, pipeline_def, samplers, trace
from feedline.graph.node import nodes_in
from feedline.plugin.ray import RemotePipeline, as_stage, connect
from feedline.plugin.ray.cluster import kept_local
from tests.helpers import encode, picture, pillow_rgb, pipeline_of, write_files
from tests.plugin.ray_support import PATIENCE, eventually, is_running, private_ray
from tests.runtime.support import REPOSITORY, epochs, frozen, numbered, tracks_in, training, write_photos

SIZE, BAD = 42, 17


@pytest.fixture(scope="module")
def cluster():
    with private_ray():
        with kept_local():
            nodes = Cluster(enable_token_auth=False)
        try:
            with kept_local():
                for _ in range(2):
                    nodes.add_node(num_cpus=2, include_dashboard=False, resources={"one a node": 1})
                connect(address=nodes.address)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    contents = [encode(picture(40 + seed, 64, seed)) for seed in range(SIZE)]
    contents[BAD] = b"no picture"
    write_files(root / "all", contents)
    return root


def varied(root):
    """Every kind of output, a Python function, and a sample that is replaced. A job is one batch."""
    files, _ = fn.readers.file(file_root=root, random_shuffle=True)
    images = fn.decoders.image(files)
    noisy = fn.python_function(fn.sample.index(), function=lambda index, rng: np.float32(index + rng.random()))
    noisy = fn.python_function(noisy, function=lambda batch: batch[::-1], batch_processing=True)
    outputs = {"crop": fn.random_resized_crop(images, size=96), "whole": images, "noisy": noisy}
    return pipeline_of(outputs | {"name": fn.sample.source()}, on_error="replace")


def exactly(batches):
    kinds = [[(name, type(output), output.dtype) for name, output in batch.items()] for batch in batches]
    return kinds, frozen(batch.values() for batch in batches)


def workers_at_work(remote, count):
    eventually(lambda: remote.run() and len(remote.stats()["workers"]) == count)
    return remote.stats()["workers"]


@pytest.fixture(scope="module")
def shared(cluster, photos):
    options = {"resources": {"one a node": 1}}
    with contextlib.closing(RemotePipeline(varied(photos), num_workers=2, actor_options=options)) as remote:
        yield remote


@pytest.fixture
def pair(shared, photos):
    """A remote pipeline with both its workers at work, and a local one, at the start."""
    workers_at_work(shared, 2)
    local = varied(photos)
    shared.load_state_dict(local.state_dict())
    return shared, local


def test_two_nodes_give_the_local_batches(pair):
    remote, local = pair
    assert len({worker["node"] for worker in remote.stats()["workers"]}) == 2
    assert len(remote) == len(local)
    for _ in range(2):
        assert exactly(list(remote)) == exactly(list(local))
    assert [(str(error), error.index) for error in remote.errors] == [(str(local.errors[0]), BAD)]


def test_the_verdict_and_the_trace_cover_the_workers(pair, tmp_path):
    remote, _ = pair
    with trace(tmp_path / "trace.json"):
        for _ in range(3):
            list(remote)
    stats = json.loads(json.dumps(remote.stats()))
    assert stats["limit"] and {"decoders.image", "python_function"} <= {cost["name"] for cost in stats["costs"]}
    tracks = tracks_in(tmp_path / "trace.json")
    assert len({group for group, name in tracks if "Ray worker" in group and name == "feedline-worker-0"}) == 2
    eventually(lambda: remote.run() and remote.stats()["queue_depth"]["max"] > 0)


def test_any_history_matches_the_local_one_with_bounded_work(pair):
    def act(pipe, draws, states):
        match draws.randrange(6):
            case 0:
                return [pipe.run()]
            case 1:
                return [next(iter(pipe))]
            case 2:
                return [batch for _, batch in zip(range(draws.randrange(2, 14)), pipe, strict=False)]
            case 3:
                pipe.set_epoch(draws.randrange(4))
            case 4:
                pipe.load_state_dict(draws.choice(states))
            case 5:
                pipe.rewind(draws.randint(0, pipe.steps_taken()))
        return []

    remote, local = pair
    states = [local.state_dict()]
    for seed in range(60):
        assert exactly(act(remote, random.Random(seed), states)) == exactly(act(local, random.Random(seed), states))
        states.append(local.state_dict())
        assert remote.state_dict() == states[-1]
        assert remote.stats()["batches_in_flight"] <= 2 * 2


def test_a_batch_is_the_callers(pair):
    remote, local = pair
    first = remote.run()
    arrays = first["crop"], first["whole"].values, first["whole"].shapes, first["noisy"], first["name"]
    assert isinstance(first["whole"], Ragged) and all(array.flags.writeable for array in arrays)
    assert first["crop"].ctypes.data % 64 == 0
    view = first["crop"][1]
    view += 1
    del first, arrays
    for _ in range(20):
        remote.run()["crop"][:] = 0
    np.testing.assert_array_equal(view, local.run()["crop"][1] + 1)


@pytest.mark.parametrize(
    ("framework", "module", "adapter"),
    [("torch", "pytorch", "FeedlineLoader"), ("tensorflow", "tf", "FeedlineDataset"), ("jax", "jax", "FeedlineLoader")],
)
def test_the_adapters(pair, framework, module, adapter):
    pytest.importorskip(framework)
    remote, local = pair
    before = remote.stats()["batches"]
    loader = getattr(pytest.importorskip(f"feedline.plugin.{module}"), adapter)(remote)
    for ours, theirs in zip(loader, local, strict=True):
        np.testing.assert_array_equal(ours["crop"], theirs["crop"])
        np.testing.assert_array_equal(ours["noisy"], theirs["noisy"])
    assert remote.stats()["batches"] >= before + len(local)


def test_killing_a_worker_mid_epoch_changes_no_batch(pair):
    remote, local = pair
    victim, before, batches = remote.stats()["workers"][0]["pid"], remote.stats()["redone_batches"], []
    for step, batch in enumerate(batch for _ in range(2) for batch in remote):
        batches.append(batch)
        if step == 2:
            os.kill(victim, signal.SIGKILL)
    assert exactly(batches) == exactly([*local, *local])
    assert remote.stats()["redone_batches"] > before
    assert victim not in [worker["pid"] for worker in workers_at_work(remote, 2)]


def test_cheap_batches_travel_together_and_survive_the_only_worker(cluster):
    def make():
        (values,) = nodes_in(fn.readers.arrays(np.arange(30_000), random_shuffle=True))
        return pipeline_of(values, fn.random.uniform(), batch_size=128)

    with contextlib.closing(RemotePipeline(make(), num_workers=1)) as remote:
        batches = []
        for step, batch in enumerate(remote):
            batches.append(batch)
            if step == 40:
                assert remote.stats()["batches_in_flight"] > 3
                os.kill(remote.stats()["workers"][0]["pid"], signal.SIGKILL)
        assert frozen(batches) == frozen(make()) and remote.stats()["redone_batches"] > 0


def test_it_is_a_pipeline_of_this_ranks_shard(cluster, monkeypatch):
    def make():
        sampler = samplers.Subset(lambda epoch: np.arange(epoch, epoch + 23))
        _, labels = fn.readers.file(files=["LICENSE"] * 30, sampler=sampler, num_shards="auto")
        extra = fn.external_source(lambda place: np.int64(place.idx_in_epoch), batch=False)
        return pipeline_of(labels, extra, fn.random.uniform(), fn.sample.is_padding(), seed=5)

    remote = RemotePipeline(make(), num_workers=1).variant(last_batch="pad")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert epochs(remote) == epochs(make().variant(last_batch="pad")) and len(remote) == 2
    (worker,) = remote.stats()["workers"]
    del remote
    gc.collect()
    eventually(lambda: not is_running(worker["pid"]))


def test_it_goes_on_from_where_the_pipeline_stands_and_pickles():
    local = numbered(20, seed=None)
    local.run()
    copy = pickle.loads(pickle.dumps(RemotePipeline(local, num_workers=2)))
    assert isinstance(copy, RemotePipeline) and copy.state_dict() == local.state_dict()


def test_errors_and_deaths_come_at_their_batchs_turn(cluster, tmp_path):
    paths = write_photos(tmp_path / "all", 24, 20, 20)
    content, poison, deaths = paths[5].read_bytes(), tmp_path / "poison", tmp_path / "deaths"
    paths[5].write_bytes(b"no picture")
    poison.touch()

    def check(index):
        if index == 13 and poison.exists():
            with deaths.open("a") as log:
                log.write("x")
            os.kill(os.getpid(), signal.SIGKILL)
        if index == 21:
            raise ValueError("twenty-one", threading.Lock())
        return index

    def make():
        files, _ = fn.readers.file(files=paths)
        outputs = fn.python_function(fn.sample.index(), function=check), fn.decoders.image(files)
        return pipeline_of(*outputs, prefetch_queue_depth=0)

    def until_error(pipe):
        seen = []
        with pytest.raises(DataError) as caught:
            for batch in pipe:
                seen += batch[0].tolist()
        return seen, caught.value

    with contextlib.closing(RemotePipeline(make(), num_workers=1, max_retries=1)) as remote:
        (seen, error), (_, expected) = until_error(remote), until_error(make())
        assert seen == [0, 1, 2, 3] and (str(error), error.source, error.index) == (str(expected), str(paths[5]), 5)
        paths[5].write_bytes(content)
        seen, error = until_error(remote)
        assert seen == list(range(4, 12)) and "died each of the 2 time(s)" in str(error) and "[12, 13," in str(error)
        assert deaths.read_text() == "xx"
        poison.unlink()
        seen, error = until_error(remote)
        assert seen == list(range(12, 20)) and "twenty-one" in str(error) and error.index == 21


def test_a_worker_that_sees_other_data_is_an_error(cluster, tmp_path):
    paths = write_photos(tmp_path / "all", 8, 20, 20)
    with contextlib.closing(RemotePipeline(training(tmp_path), num_workers=1).build()) as remote:
        paths[3].rename(paths[3].with_stem("other"))
        for _ in range(2):
            with pytest.raises(DataError, match="different data set") as caught:
                remote.run()
    assert "Ray worker on 127.0.0.1" in caught.value.__notes__[0]


def test_no_room_is_an_error_and_closing_ends_the_wait(cluster):
    options = {"num_workers": 1, "actor_options": {"resources": {"absent": 1}}}
    with pytest.raises(PipelineError, match=r"started no worker.*absent"):
        RemotePipeline(numbered(8), placement_timeout=0.3, **options).run()
    remote = RemotePipeline(numbered(8), placement_timeout=PATIENCE, **options)
    closer = threading.Thread(target=lambda: (eventually(lambda: "workers" in remote.stats()), remote.close()))
    closer.start()
    with pytest.raises(RuntimeError, match="closed while"):
        remote.run()
    closer.join()


def test_what_cannot_run_remotely():
    files, labels = fn.readers.file(files=["LICENSE"])
    lock = threading.Lock()
    for pipe, message in [
        (pipeline_of(fn.external_source(name="x")), "external source"),
        (pipeline_of(fn.external_source(iter([[1]]))), "external source"),
        (pipeline_of(fn.decoders.image(files, device="mixed"), device_id=0), "for a GPU"),
        (pipeline_of(labels, cpu_affinity=True), "cpu_affinity"),
        (pipeline_of(fn.python_function(labels, function=lambda x: lock and x)), r"(?s)be sent.*fn.python_function"),
    ]:
        with pytest.raises(PipelineError, match=message):
            RemotePipeline(pipe, num_workers=1).run()
    for wrong in ({"num_workers": 0}, {"max_retries": -1}, {"placement_timeout": 0}, {"actor_options": {"name": "a"}}):
        with pytest.raises(PipelineError, match=next(iter(wrong))):
            RemotePipeline(numbered(4), **{"num_workers": 1} | wrong)


def decoding(**options):
    images = fn.decoders.image(fn.external_source(name="bytes"))
    return pipeline_of({"image": images, "corner": fn.crop(images, crop=(8, 8), crop_pos_x=0, crop_pos_y=0)}, **options)


def test_a_stage_of_ray_data(cluster):
    pytest.importorskip("pyarrow")
    bad = {1, 4, 5, 6, 7, 11}  # with a whole batch among them
    files = [b"no picture" if row in bad else encode(picture(20 + row, 24, row)) for row in range(15)]
    rows = ray.data.from_items([{"id": row, "bytes": file} for row, file in enumerate(files)], override_num_blocks=1)
    stage = as_stage(decoding(on_error="skip"))
    made = rows.map_batches(stage, batch_size=10, compute=ray.data.ActorPoolStrategy(size=1)).take_all()
    assert sorted(row["id"] for row in made) == sorted(set(range(15)) - bad)
    for row in made:
        assert set(row) == {"id", "image", "corner"}
        np.testing.assert_array_equal(row["image"], pillow_rgb(files[row["id"]]))
        np.testing.assert_array_equal(row["corner"], row["image"][:8, :8])


def test_the_manuals_stage(cluster, photos):
    pytest.importorskip("pyarrow")
    example = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "ray.md").read_text(), re.DOTALL)[1]
    exec(example.replace('"train"', repr(str(photos))), names := {"fn": fn, "pipeline_def": pipeline_def})
    assert set(names["row"]) == {"path", "image"} and names["row"]["image"].shape == (224, 224, 3)


def test_a_stages_mistakes():
    columns = {"bytes": np.array([encode(picture(9, 9)), b"no picture"], object), "id": np.arange(2)}
    with pytest.raises(DataError, match="on_error"):
        list(as_stage(decoding())()(columns))
    with pytest.raises(DataError, match="Too many"):
        list(as_stage(decoding(on_error="skip", max_errors=0))()(columns))
    with pytest.raises(PipelineError, match="column 'label'"):
        list(as_stage(decoding(), keep=["label"])()(columns))
    with pytest.raises(PipelineError, match="external_source"):
        as_stage(numbered(4))
    with pytest.raises(PipelineError, match="dict"):
        as_stage(pipeline_of(fn.external_source(name="x")))


def test_losing_a_node_mid_epoch_changes_no_batch(cluster, pair):
    """Last, since it leaves the cluster with one node, and no room for a new worker."""
    remote, local = pair
    (node,), before, batches = cluster.worker_nodes, remote.stats()["redone_batches"], []
    assert node.node_id in [worker["node"] for worker in remote.stats()["workers"]]
    for step, batch in enumerate(batch for _ in range(2) for batch in remote):
        batches.append(batch)
        if step == 2:
            cluster.remove_node(node, allow_graceful=False)
    assert exactly(batches) == exactly([*local, *local])
    assert remote.stats()["redone_batches"] > before

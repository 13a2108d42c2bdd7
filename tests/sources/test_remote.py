import glob
import gzip
import itertools
import json
import logging
import pickle
import random
import stat
import threading
import traceback
import types
from pathlib import Path

import numpy as np
import pytest

from feedline import DataError, Pipeline, PipelineError, StorageError, fn
from feedline.core.urls import Url
from feedline.recipes.splits import find_split
from feedline.sources.remote import client
from feedline.sources.remote.folders import matches
from tests.helpers import run_script, write_files
from tests.sources import kinds, servers, writers
from tests.sources.servers import SECRET
from tests.sources.support import pipeline_for, plain_epoch, read, read_skipping

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("s3fs")
pytest.importorskip("moto")

RECORD = 40_000  # too far apart for shuffled neighbours to share a request


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(client, "_FIRST_PAUSE", 0.001)
        with servers.serving(tmp_path_factory.getbasetemp()) as both:
            yield both


@pytest.fixture(params=["http", "s3"])
def server(running, request):
    running[request.param].reset()
    return running[request.param]


@pytest.fixture
def web(running):
    running["http"].reset()
    return running["http"]


@pytest.fixture
def other(tmp_path_factory):
    server = servers.WebServer(tmp_path_factory.getbasetemp())
    yield server
    server.shutdown()
    server.server_close()


def through(server, monkeypatch):
    """From here on, the readers of `kinds` are given URLs in place of their paths."""

    def moved(value):
        return server.url(value) if isinstance(value, Path) else [*map(moved, value)] if type(value) is list else value

    class Readers:
        def __getattr__(self, name):
            return lambda *paths, **named: getattr(fn.readers, name)(
                *map(moved, paths),
                **{key: moved(value) for key, value in named.items()},
                storage_options=server.options,
            )

    monkeypatch.setattr(kinds, "fn", types.SimpleNamespace(readers=Readers(), decoders=fn.decoders))


def noise(count, size=RECORD, seed=0):
    return [random.Random(seed * 1000 + number).randbytes(size) for number in range(count)]


def shard(server, folder, records):
    path = writers.write(folder / "shard.tar", writers.tar([(f"{n}.bin", data) for n, data in enumerate(records)]))
    server.publish(folder)
    return lambda **order: fn.readers.webdataset(server.url(path), "bin", storage_options=server.options, **order)


def loose_files(server, folder, records):
    write_files(folder / "data", records)
    server.publish(folder)
    root = server.url(folder / "data")
    return lambda **order: fn.readers.file(file_root=root, storage_options=server.options, **order)[0]


def listed_files(server, folder, records):
    urls = [*map(server.url, write_files(folder / "data", records))]
    server.publish(folder)
    return lambda **order: fn.readers.file(files=urls, storage_options=server.options, **order)[0]


LAYOUTS = [shard, loose_files, listed_files]


@pytest.mark.parametrize("kind", [*kinds.RECORD_FILES, kinds.file, kinds.coco, kinds.segmentation, kinds.numpy])
def test_every_reader_gives_the_batches_and_state_of_local_files(kind, server, tmp_path, monkeypatch):
    reader = kind(tmp_path, range(10))
    server.publish(tmp_path)
    local = pipeline_for(reader(random_shuffle=True))
    through(server, monkeypatch)
    remote = pipeline_for(reader(random_shuffle=True))
    assert [plain_epoch(remote) for _ in range(2)] == [plain_epoch(local) for _ in range(2)]
    assert server.data_requests() > 0
    if kind is not kinds.file:  # whose state goes by the names that it was given
        assert remote.state_dict() == local.state_dict()


def test_class_folders_are_listed_in_pages_as_local_ones_are(server, tmp_path):
    names = [f"b/{n}.jpg" for n in range(20)] + ["a b/é+%20#.jpg", "a b/z/1.jpg", "a/1.png", "a/.2.png", "a/x.txt"]
    for name in [*names, ".hidden/1.jpg", *(f"c{n}/1.jpg" for n in range(8))]:
        writers.write(tmp_path / "train" / name, name.encode())
    server.publish(tmp_path)
    root = Url.parse(server.url(tmp_path), server.options)
    local = pipeline_for(fn.readers.file(file_root=tmp_path / "train"))
    remote = pipeline_for(fn.readers.file(file_root=find_split(root, True, 11).class_root))
    assert plain_epoch(remote) == plain_epoch(local)
    assert remote.class_names == local.class_names
    assert server.options is None or any("continuation-token" in request.target for request in server.requests)


def test_a_class_folder_that_cannot_be_listed_is_not_taken_for_empty(web, tmp_path):
    for name in "ab":
        write_files(tmp_path / name, [b"x"])
    web.fault = lambda request: 404 if request.target.endswith("/b/") else None
    with pytest.raises(DataError, match="/b: there is no such object"):
        read(fn.readers.file(file_root=web.url(tmp_path)))


def test_file_lists_and_named_files_may_mix_urls_and_paths(server, tmp_path):
    paths = write_files(tmp_path, [b"one", b"", b"three"])
    listed = writers.write(tmp_path / "list.txt", f"0000.jpg 5\n{server.url(paths[2])} 6\n".encode())
    server.publish(tmp_path)
    options = {"storage_options": server.options}
    assert read(fn.readers.file(file_list=server.url(listed), **options)) == [[b"one", b"three"], [5, 6]]
    assert read(fn.readers.file(file_list=listed, **options)) == [[b"one", b"three"], [5, 6]]
    names = [server.url(paths[0]), server.url(paths[1]), server.url(tmp_path / "gone"), str(paths[2]), "/no/such"]
    (found,), errors = read_skipping(fn.io.file.read(fn.readers.arrays(names), **options), batch_size=5)
    assert found == [b"one", b"", b"three"]
    assert "no such object" in errors[0] and names[2] in errors[0] and "/no/such" in errors[1]


def test_patterns_gzip_and_local_shards_go_together(server, tmp_path):
    for number, name in enumerate(["s-08", "s-09", "deep/er/x.rec", "deep/.y.rec", "local"]):
        data = writers.tf_record(b"%d" % number)
        writers.write(tmp_path / name, gzip.compress(data) if number == 1 else data)
    server.publish(tmp_path)
    paths = [server.url(tmp_path / "s-{08..09}"), server.url(tmp_path / "**/*.rec"), tmp_path / "local"]
    assert read(fn.readers.tfrecord(paths, storage_options=server.options)) == [[b"0", b"1", b"2", b"4"]]
    with pytest.raises(DataError, match=r"No file matches .*s-10"):
        read(fn.readers.tfrecord(server.url(tmp_path / "s-{08..10}"), storage_options=server.options))


def test_globs_match_what_they_match_on_a_disk(web, tmp_path):
    draws = random.Random(0)
    for _ in range(25):
        folders = draws.choices(["a", "b", "ab", ".h"], k=draws.randrange(3))
        writers.write(tmp_path.joinpath(*folders, draws.choice(["1.x", "2.x", "1.y", ".3.x"])), b"")
    for _ in range(30):
        folders = draws.sample(["*", "**", "a", "a*", "[ab]", ".*"], draws.randrange(3))
        pattern = "/".join([*folders, draws.choice(["*.x", "1.*", ".*.x"])])
        found = matches(Url.parse(f"{web.url(tmp_path)}/{pattern}"))
        assert found == [
            web.url(tmp_path / name) for name in sorted(glob.glob(pattern, root_dir=tmp_path, recursive=True))
        ]


def test_cifar_from_its_folder(server, tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    writers.write(folder / "data_batch_1.bin", *(bytes([n] * 3073) for n in range(3)))
    writers.write(folder / "batches.meta.txt", b"cat\ndog\n")
    server.publish(tmp_path)
    pipeline = pipeline_for(fn.readers.cifar10(server.url(tmp_path), storage_options=server.options))
    assert (plain_epoch(pipeline)[1], pipeline.class_names) == ([0, 1, 2], ["cat", "dog"])


def test_other_fsspec_stores_are_read_and_watched_for_changes():
    memory = fsspec.filesystem("memory")
    memory.pipe({"/set/a/1.jpg": b"one", "/set/b/2.jpg": b"two", "/set.bin": b"abcdef"})
    assert read(fn.readers.file(file_root="memory://set")) == [[b"one", b"two"], [0, 1]]
    assert read(fn.readers.fixed_length("memory:///set.b*", 3)) == [[b"abc", b"def"]]
    pipeline = pipeline_for(fn.readers.fixed_length("memory://set.bin", 3)).build()
    memory.pipe("/set.bin", b"uvwxyz")
    with pytest.raises(DataError, match="has changed"):
        pipeline.run()
    memory.rm(["/set", "/set.bin"], recursive=True)


@pytest.mark.parametrize("reader", [fn.readers.caffe, fn.readers.caffe2])
def test_lmdb_says_that_it_must_be_local(reader, web):
    with pytest.raises(PipelineError, match="Copy it to a local disk"):
        reader(f"http://{web.address}/train_lmdb")
    assert not web.requests


def test_indexing_takes_a_few_requests_and_is_kept(server, tmp_path):
    reader = shard(server, tmp_path / "set", noise(3000, 1500))  # more than one piece
    assert pipeline_for(reader(), cache_dir=tmp_path / "cache").epoch_size() == 3000
    first = server.data_requests()
    assert pipeline_for(reader(), cache_dir=tmp_path / "cache").epoch_size() == 3000
    assert (first, server.data_requests() - first) == (5, 3)
    server.reset()
    ranks = [pipeline_for(reader()).build() for _ in range(2)]
    assert server.data_requests() == 5 + 3 and ranks[1].epoch_size() == 3000


@pytest.mark.parametrize("kind", ["tfrecord", "mxnet"])
def test_with_an_index_file_a_shard_is_not_scanned(kind, web, tmp_path):
    contents = noise(20)
    records = [writers.tf_record(data) if kind == "tfrecord" else writers.mx_record(data, 1) for data in contents]
    starts = np.cumsum([0, *map(len, records)]).tolist()
    rows = zip(starts, map(len, records), strict=False) if kind == "tfrecord" else enumerate(starts[:-1])
    path = writers.write(tmp_path / "shard", *records)
    index = writers.write(tmp_path / "index", "".join(f"{a} {b}\n" for a, b in rows).encode())
    pipeline = pipeline_for(getattr(fn.readers, kind)(web.url(path), index_path=web.url(index)))
    web.reset()
    pipeline.build()
    spans = [request.headers["Range"][6:].split("-") for request in web.requests if "Range" in request.headers]
    assert sum(int(last) - int(first) for first, last in spans) < 2 * RECORD
    assert plain_epoch(pipeline)[0] == contents


def test_requests_of_several_batches_are_under_way_at_once(web, tmp_path):
    records = noise(20, 10)
    pipeline = pipeline_for(listed_files(web, tmp_path, records)(), cache="none", num_threads=1)
    meeting, arrivals = threading.Barrier(20, timeout=25), itertools.count()

    def hold(_):
        if next(arrivals) < 20:
            meeting.wait()

    web.fault = hold
    assert plain_epoch(pipeline) == [records] and not meeting.broken


@pytest.mark.parametrize("layout", [shard, loose_files])
def test_requests_that_fail_or_are_cut_short_change_no_batch(layout, server, tmp_path):
    records = noise(60)
    reader = layout(server, tmp_path, records)
    expected = pipeline_for(fn.readers.arrays(records, random_shuffle=True))
    faults, count = itertools.cycle([503, "cut", "drop", 500, "cut unframed", 429]), itertools.count()
    server.fault = lambda _: None if next(count) % 20 else next(faults)
    pipeline = pipeline_for(reader(random_shuffle=True), cache="none", on_error="skip")
    assert [plain_epoch(pipeline) for _ in range(3)] == [plain_epoch(expected) for _ in range(3)]
    assert next(count) > 6 * 20 and not pipeline.errors


@pytest.mark.parametrize("fault", [503, "drop", "cut", "cut unframed"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kind_of_request_is_tried_again(layout, fault, server, tmp_path):
    records, seen = noise(2), set()
    reader = layout(server, tmp_path, records)

    def first_time(request):
        key = request.method, request.target.partition("X-Amz")[0], request.headers.get("Range")
        return None if key in seen else seen.add(key) or fault

    server.fault = first_time
    assert read(reader()) == [records]


@pytest.mark.parametrize(
    ("fault", "words"), [(503, "tries failed"), ("cut quietly", "cut short"), (403, "access is denied")]
)
def test_an_outage_is_an_error_that_loses_no_sample(fault, words, server, tmp_path):
    records = noise(8)
    pipeline = pipeline_for(shard(server, tmp_path, records)(), on_error="skip").build()
    server.fault = lambda _: fault
    with pytest.raises(StorageError, match=rf"(?s)shard\.tar: .*{words}.*in fn\.readers\.webdataset"):
        pipeline.run()
    server.reset()
    assert plain_epoch(pipeline) == [records] and not pipeline.errors


def test_a_server_without_ranges_is_refused(web, tmp_path):
    web.fault = lambda _: "no ranges"
    with pytest.raises(StorageError, match="does not take range requests"):
        read(shard(web, tmp_path, noise(2))())


def test_a_signed_url_that_allows_only_get(web, tmp_path):
    web.fault = lambda request: None if request.method == "GET" and request.target.endswith("?sig=a%2Fb%3D") else 403
    url = web.url(writers.write(tmp_path / "data", b"abcd")) + "?sig=a%2Fb%3D"
    assert read(fn.readers.fixed_length(url, 2)) == [[b"ab", b"cd"]]


def test_a_store_that_refuses_signed_urls_is_still_read(running, tmp_path):
    server, records = running["s3"], noise(4)
    server.reset()
    server.fault = lambda request: 403 if "X-Amz-Signature" in request.target else None
    assert read(shard(server, tmp_path, records)()) == [records]
    assert any("X-Amz-Signature" in request.target for request in server.requests)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_object_that_changes_is_never_data(layout, server, tmp_path):
    records = noise(4)
    pipeline = pipeline_for(layout(server, tmp_path, records)(), cache="none", prefetch_queue_depth=0)
    assert plain_epoch(pipeline) == [records]
    layout(server, tmp_path, noise(4, seed=1))
    with pytest.raises(DataError, match="has changed"):
        pipeline.run()


def test_a_corrupt_record_is_a_bad_sample(web, tmp_path):
    path = writers.write(
        tmp_path / "data", b"".join(map(writers.tf_record, [b"aa", b"XX", b"cc"])).replace(b"XX", b"XY")
    )
    found, (error,) = read_skipping(fn.readers.tfrecord(web.url(path)))
    assert found == [[b"aa", b"cc"]] and "record 1" in error and "checksum" in error


@pytest.mark.parametrize("cache", ["index", "encoded"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_second_epoch_makes_no_request(layout, cache, server, tmp_path):
    records = noise(12)
    pipeline = pipeline_for(layout(server, tmp_path, records)(random_shuffle=True), cache=cache).build()
    server.reset()
    assert sorted(plain_epoch(pipeline)[0]) == sorted(records)
    assert 0 < server.data_requests() <= len(records)
    server.reset()
    assert sorted(plain_epoch(pipeline)[0]) == sorted(records)
    assert not server.requests


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kept_cache_is_private_and_never_stale(layout, server, tmp_path):
    cache = tmp_path / "cache"
    for records in (noise(4), noise(4, seed=1)):
        reader = layout(server, tmp_path / "set", records)
        assert read(reader(), cache_dir=cache) == [records]
        again = pipeline_for(reader(), cache_dir=cache).build()
        server.reset()
        assert plain_epoch(again) == [records] and server.data_requests() == 0
    assert [stat.S_IMODE(each.stat().st_mode) for each in cache.iterdir()] == [0o700]


def test_the_cache_is_bounded(web, tmp_path):
    records, bound = noise(12), 5 * RECORD
    reader = shard(web, tmp_path / "set", records)
    pipeline = pipeline_for(reader(), cache_dir=tmp_path / "cache", remote_cache_bytes=bound)
    assert [plain_epoch(pipeline) for _ in range(2)] == [[records]] * 2
    assert RECORD < sum(file.stat().st_size for file in tmp_path.glob("cache/*/remote-*")) <= bound


def test_another_process_shares_the_cache_and_exits_with_requests_under_way(web, tmp_path):
    records, release = noise(8), threading.Event()
    reader = loose_files(web, tmp_path, records)
    web.fault = lambda request: release.wait(120) and None if request.target.endswith("stuck") else None
    script = """
        import sys
        from feedline import Pipeline, fn
        for where in ({"file_root": sys.argv[1]}, {"files": [sys.argv[1] + "/0000.jpg", sys.argv[1] + "/stuck"]}):
            pipe = Pipeline(1, cache_dir=sys.argv[2])
            pipe.set_outputs(fn.readers.file(**where)[0])
            list(pipe) if "file_root" in where else pipe.run()
    """
    try:
        finished = run_script(script, web.url(tmp_path / "data"), tmp_path / "cache")
    finally:
        release.set()
    assert finished.returncode == 0 and "Task" not in finished.stderr and "Unclosed" not in finished.stderr
    web.reset()
    assert read(reader(), cache_dir=tmp_path / "cache") == [records] and web.data_requests() == 0


def test_a_forked_child_reads_and_exits_without_harm_to_its_parent(server, tmp_path):
    path = writers.write(tmp_path / "data", b"abcd")
    server.publish(tmp_path)
    script = """
        import json, os, sys
        from feedline import Pipeline, fn
        from feedline.sources.remote import client

        def read():
            pipe = Pipeline(2, cache="none")
            pipe.set_outputs(fn.readers.fixed_length(sys.argv[1], 2, storage_options=json.loads(sys.argv[2])))
            assert len(list(pipe)) == 1
            pipe.close()

        client._TRIES = 1  # so that a connection that has gone deaf shows
        read()
        client._making[os.getpid()].acquire()
        if not (child := os.fork()):
            read()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        read()
    """
    finished = run_script(script, server.url(path), json.dumps(server.options))
    assert finished.returncode == 0, finished.stderr


def test_local_names_may_look_like_parts_of_urls(tmp_path):
    names = ["a?b=1.jpg", "a::b.jpg", "c/http://d#%20.jpg"]
    paths = [str(writers.write(tmp_path / name, b"ab")) for name in names]
    assert read(fn.readers.file(file_root=tmp_path, files=names)[0]) == [[b"ab"] * 3]
    assert read(fn.readers.fixed_length([f"{tmp_path}/{name}" for name in names], 2)) == [[b"ab"] * 3]
    assert read(fn.io.file.read(fn.readers.arrays([*paths, f"{tmp_path}/{names[2]}"]))) == [[b"ab"] * 4]


def test_moving_a_pipeline_abandons_its_requests(web, tmp_path):
    records = noise(24, 10)
    pipeline = pipeline_for(listed_files(web, tmp_path, records)(), remote_cache_bytes=1)
    for epoch in range(1, 12, 2):
        pipeline.run()
        pipeline.set_epoch(epoch)
    assert plain_epoch(pipeline) == [records]


def test_urls_that_differ_only_in_their_query_are_not_confused(web, tmp_path):
    url = web.url(writers.write(tmp_path / "data", b"ab"))
    pipeline = pipeline_for(fn.readers.file(files=[url + "?id=1", url + "?id=2"]), batch_size=1, prefetch_queue_depth=0)
    plain_epoch(pipeline)
    assert web.data_requests() == 2
    with pytest.raises(PipelineError, match="neither serialised nor left out") as caught:
        pipeline.serialize()
    assert "id=1" not in str(caught.value)


def test_credentials_reach_the_store_and_nothing_else(server, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    for name in ("feedline", "fsspec", "s3fs"):
        caplog.set_level(logging.DEBUG, name)
    path = writers.write(tmp_path / "set" / "data", gzip.compress(writers.tf_record(b"a")))
    other = writers.write(tmp_path / "set" / "other", writers.tf_record(b"b"))
    server.publish(tmp_path)
    options = server.options or {"headers": {"X-Key": SECRET}}
    urls = [
        server.url(each).replace("://", f"://me:{SECRET}@") + f"?token={SECRET}" for each in (path, other, path / "x")
    ]
    shown = []
    for outputs in (
        fn.readers.tfrecord(urls[:2], storage_options=options),
        fn.readers.file(files=urls, storage_options=options)[0],
        fn.io.file.read(fn.readers.arrays(urls), storage_options=options),
    ):
        pipeline = pipeline_for([outputs, fn.sample.source()], on_error="skip", cache_dir=tmp_path / "cache")
        copy = pickle.loads(pickle.dumps(pipeline))
        epoch = plain_epoch(pipeline)
        assert len(epoch[0]) == 2 and plain_epoch(copy) == epoch
        shown += [epoch[1], pipeline.errors, pipeline.state_dict(), pipeline.serialize(), pipeline.explain()]
        saved = json.loads(pipeline.serialize())
        assert server.options is None or server.options["endpoint_url"] in str(saved)
    marks = ["Credential=me"] if server.options else [f"token={SECRET}", "Basic bWU6", "X-Key"]
    assert all(mark in str(request) for request in server.requests for mark in marks)
    for fault in (None, 403, 400, "drop"):
        server.fault = lambda _, fault=fault: fault
        with pytest.raises(DataError) as caught:
            read(fn.readers.tfrecord(urls[2], storage_options=options))
        shown += traceback.format_exception(caught.value)
    shown += [(file, file.is_file() and file.read_bytes()) for file in (tmp_path / "cache").rglob("*")]
    assert SECRET not in str(shown) + caplog.text


def redirect(monkeypatch, server, location):
    monkeypatch.setattr(server, "answer", lambda _: (302, {"content-length": 0, "location": location}, b""))


@pytest.mark.parametrize(
    "options",
    [{"headers": {"X-Key": SECRET}}, {"client_kwargs": {"headers": {"X-Key": SECRET}}}, {"params": {"k": SECRET}}],
)
def test_a_redirect_takes_no_credentials_to_another_host(options, web, other, tmp_path, monkeypatch):
    path = writers.write(tmp_path / "data", b"abcd")
    redirect(monkeypatch, web, other.url(path) + "?sig=a%2Fb%3D")
    url = web.url(path).replace("://", "://me:pw@")
    assert read(fn.readers.fixed_length(url, 2, storage_options=options)) == [[b"ab", b"cd"]]
    assert all(SECRET in str(request) for request in web.requests)
    assert SECRET not in str(other.requests) and "Basic" not in str(other.requests)
    assert all(request.target.endswith("?sig=a%2Fb%3D") for request in other.requests)


def test_a_redirect_within_a_host_keeps_credentials_and_a_circle_ends(web, monkeypatch):
    redirect(monkeypatch, web, "/again")
    with pytest.raises(StorageError, match="redirects too many times"):
        read(fn.readers.tfrecord(f"http://me:pw@{web.address}/a", storage_options={"headers": {"X-Key": SECRET}}))
    assert all(SECRET in str(request) and "Basic" in str(request) for request in web.requests)


@pytest.mark.parametrize("kind", ["list", "list with a local root", "coco"])
def test_a_list_takes_no_credentials_to_another_host(kind, web, other, tmp_path):
    first, second = write_files(tmp_path, [b"one", b"two"])
    urls, options = [web.url(first), other.url(second)], {"storage_options": {"headers": {"X-Key": SECRET}}}
    if kind == "coco":
        images = [{"id": n, "file_name": url, "width": 1, "height": 1} for n, url in enumerate(urls)]
        text = json.dumps({"images": images, "annotations": [], "categories": []})
        listed = writers.write(tmp_path / "list.json", text.encode())
        outputs = fn.readers.coco(file_root=tmp_path, annotations_file=web.url(listed), **options)
    else:
        listed = writers.write(tmp_path / "list.txt", "".join(f"{url} 0\n" for url in urls).encode())
        outputs = fn.readers.file(file_root=None if kind == "list" else tmp_path, file_list=web.url(listed), **options)
    assert read(outputs[0]) == [[b"one", b"two"]]
    assert all(SECRET in str(request) for request in web.requests) and SECRET not in str(other.requests)


@pytest.mark.parametrize(
    ("own", "another", "is_trusted"),
    [
        ("http://host/a", "https://HOST:443/b", True),
        ("https://host/a", "http://host/a", False),
        ("https://host/a", "https://host:8443/a", False),
        ("s3://one/a", "s3a://two/a", True),
        ("s3://one/a", "ftp://one/a", False),
    ],
)
def test_where_credentials_may_go(own, another, is_trusted):
    assert Url.parse(own).trusts(Url.parse(another)) == is_trusted


def test_objects_named_only_by_a_token_are_not_confused(web, monkeypatch):
    monkeypatch.setattr(web, "answer", lambda request: (200, {"content-length": 1}, request.target[-1].encode()))
    urls = [f"http://{web.address}/download?token={letter}" for letter in "abc"]
    pipeline = pipeline_for(fn.readers.file(files=urls)[0], batch_size=1, prefetch_queue_depth=0)
    assert [plain_epoch(pipeline) for _ in range(2)] == [[[b"a", b"b", b"c"]]] * 2


def test_an_index_page_gives_its_own_files_however_they_are_spelt(web, other, monkeypatch):
    links = ["=a.jpg", " = 'b.jpg'", '="%E9.jpg"', '="mailto:me"', f'="http://{other.address}/set/c.jpg"']
    page = "".join(f"<a href{link}>x</a>" for link in links).encode()

    def answer(request):
        body = page if request.target == "/set/" else request.target.encode()
        return 200, {"content-length": len(body)}, body

    monkeypatch.setattr(web, "answer", answer)
    files, _ = fn.readers.file(file_root=f"http://{web.address}/set", file_filters="*")
    assert read(files) == [[b"/set/a.jpg", b"/set/b.jpg", b"/set/%E9.jpg"]] and not other.requests


def test_objects_with_a_doubled_slash_are_not_passed_over(running, tmp_path):
    server = running["s3"]
    server.reset()
    for name in ("a/", "a/1.jpg", "a//2.jpg"):
        server.put(f"{tmp_path.name}/{name}", b"x")
    with pytest.raises(DataError, match="/a// holds objects with two slashes"):
        read(fn.readers.file(file_root=server.url(tmp_path), storage_options=server.options))


def test_a_list_may_name_files_above_its_folder(server, tmp_path):
    writers.write(tmp_path / "images/1.jpg", b"one")
    listed = writers.write(tmp_path / "lists/train.txt", b"../images/1.jpg 3\n")
    server.publish(tmp_path)
    assert read(fn.readers.file(file_list=server.url(listed), storage_options=server.options)) == [[b"one"], [3]]


def test_the_quoted_line_has_no_credentials(web):
    web.fault, address = lambda _: 403, web.address
    for make in (
        lambda: fn.readers.tfrecord(f"http://me:hush/1@{address}/a?sig=hush"),
        lambda: fn.readers.tfrecord(f"http://{address}/a", storage_options={"headers": {"X-Key": "hush"}}),
        lambda: fn.readers.tfrecord(f"simplecache::http://me:hush@{address}/a"),
    ):
        with pytest.raises((StorageError, PipelineError), match=r"lambda: fn\.readers") as caught:
            read(make())
        assert "hush" not in str(caught.value)


def test_a_serialised_pipeline_reads_the_same_urls(web, tmp_path):
    records = noise(3, 10)
    assert plain_epoch(Pipeline.deserialize(pipeline_for(shard(web, tmp_path, records)()).serialize())) == [records]


@pytest.mark.parametrize(
    ("text", "shown", "user", "query"),
    [
        ("https://host:8080/a@2x.png", "https://host:8080/a@2x.png", "", ""),
        ("https://me:p@ss@host/a@b?x=1@2", "https://host/a@b", "me:p@ss", "x=1@2"),
        ("S3://key:se/cr+et@bucket/a", "s3://bucket/a", "key:se/cr+et", ""),
        ("s3://key:/secret@bucket/a", "s3://bucket/a", "key:/secret", ""),
        ("s3://key:7/secret@bucket/a@b", "s3://bucket/a@b", "key:7/secret", ""),
        ("s3://bucket/12:30@a", "s3://bucket/12:30@a", "", ""),
        ("http://[::1]:80/a@b", "http://[::1]:80/a@b", "", ""),
    ],
)
def test_a_url_comes_apart(text, shown, user, query):
    url = Url.parse(text)
    assert (url, url.user, url.query) == (shown, user, query)


@pytest.mark.parametrize("kind", ["file", "numpy", "coco"])
@pytest.mark.parametrize("spelling", ["file://{}", "FILE://{}", "local://{}", "{}", "../private.npy"])
def test_a_remote_list_cannot_choose_local_files(kind, spelling, web, tmp_path):
    private, root = writers.write(tmp_path / "private.npy", writers.npy(np.arange(3))), tmp_path / "root"
    writers.write(root / "shared.npy", private.read_bytes())

    def reading(name, address):
        images = [{"id": 0, "file_name": name, "width": 1, "height": 1}]
        text = {"file": f"{name} 0", "numpy": name, "coco": json.dumps({"images": images})}[kind]
        listed = address(writers.write(tmp_path / "list", text.encode()))
        return read(
            getattr(fn.readers, kind)(file_root=root, **{"annotations_file" if kind == "coco" else "file_list": listed})
        )

    assert reading(spelling.format(private), str) == reading("shared.npy", web.url)
    with pytest.raises(DataError, match=r"/list is remote, but names .*private\.npy"):
        reading(spelling.format(private), web.url)

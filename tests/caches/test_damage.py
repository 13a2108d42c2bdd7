import shutil

import numpy as np
import pytest

from feedline.caches.store import Store
from feedline.sources.cached import _locate_all, _put_all
from tests.runtime.support import bound_by_permissions, epochs, frozen, output_of, public_folder, training

MODES = ["index", "encoded", "decoded"]


def flip_bits(content, random, count, within):
    content = np.frombuffer(content, np.uint8).copy()
    content[random.integers(0, min(within, len(content)), count)] ^= 1 << random.integers(0, 8, count, np.uint8)
    return content.tobytes()


DAMAGE = {
    "emptied": lambda content, random: b"",
    "truncated": lambda content, random: content[: len(content) // 2 + 3],
    "zeroed": lambda content, random: bytes(len(content)),
    "ones": lambda content, random: b"\xff" * len(content),
    "noise": lambda content, random: random.bytes(len(content)),
    "flipped": lambda content, random: flip_bits(content, random, 40, len(content)),
    "flipped table": lambda content, random: flip_bits(content, random, 60, 900),
}


@pytest.mark.parametrize("cache", MODES)
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_changes_no_byte_in_mid_run_or_later(photos, uncached, tmp_path, cache, damage):
    pipeline, random = training(photos, cache=cache, cache_dir=tmp_path), np.random.default_rng(0)

    def do_damage():
        for file in tmp_path.glob(f"{cache}-*"):
            file.write_bytes(DAMAGE[damage](file.read_bytes(), random))

    assert frozen(pipeline) == uncached[0]
    do_damage()
    assert frozen(pipeline) == uncached[1]
    pipeline.close()
    do_damage()
    assert epochs(training(photos, cache=cache, cache_dir=tmp_path)) == uncached


def test_a_damaged_size_allocates_nothing(tmp_path):
    store, keys, record = Store(1 << 20, 1, tmp_path / "store"), np.array([1]), np.zeros(8, np.uint8)
    _put_all(store.address, keys, np.array([record.ctypes.data]), np.array([8]))
    assert _locate_all(store.address, keys, np.empty((1, 3), np.int64)) == 8
    (file,) = tmp_path.iterdir()
    content = bytearray(file.read_bytes())
    content[-24 + 3] ^= 0x20  # half a gigabyte more
    file.write_bytes(content)
    assert _locate_all(store.address, keys, np.empty((1, 3), np.int64)) == 0


def test_a_full_disk(photos, uncached, tmp_path):
    source = """
        import resource, sys
        from tests.runtime.support import epochs, training
        root, folder = sys.argv[1:]
        expected = epochs(training(root, cache="encoded"))
        for limit in (200_000, 2000, 0):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            for cache in ("index", "encoded", "decoded"):
                print(epochs(training(root, cache=cache, cache_dir=f"{folder}/{limit}")) == expected)
    """
    assert output_of(source, photos, tmp_path).split() == ["True"] * 9
    for cache in MODES:
        assert epochs(training(photos, cache=cache, cache_dir=tmp_path / "200000")) == uncached


@pytest.mark.parametrize("cache", MODES)
def test_an_impossible_folder_is_a_warning(photos, uncached, tmp_path, cache, caplog):
    (tmp_path / "file").touch()
    pipeline = training(photos, cache=cache, cache_dir=tmp_path / "file" / "cache")
    assert epochs(pipeline) == uncached and pipeline.stats()["caches"][cache]["hits"] > 0
    assert "stays in this process's memory" in caplog.text


@pytest.mark.parametrize("filled", [False, True])
def test_a_read_only_folder_gives_what_it_holds(photos, uncached, filled):
    with public_folder() as folder:
        root, cache_dir = shutil.copytree(photos, folder / "data"), folder / "cache"
        root.chmod(0o755)
        cache_dir.mkdir()
        epochs(training(root, cache_dir=cache_dir if filled else None, num_threads=1))
        for path in [*cache_dir.iterdir(), cache_dir]:
            path.chmod(0o555)
        pipeline = training(root, cache_dir=cache_dir, prefetch_queue_depth=0, num_threads=1)
        with bound_by_permissions():
            assert epochs(pipeline) == uncached
        assert pipeline.stats()["caches"]["index"]["hits"] == (32 if filled else 16)

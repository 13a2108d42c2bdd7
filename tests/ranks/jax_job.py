"""Two JAX processes of two devices each."""

import sys

from tests.ranks.support import example, photos, record, rows, run_ranks, share_of_machine


def main(rank):
    import jax

    from feedline.plugin.jax import FeedlineLoader

    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", None)
    loader = FeedlineLoader(photos())
    next(iter(loader.pipeline))  # a peek, before there are ranks
    jax.distributed.initialize("127.0.0.1:20000", 2, rank, cluster_detection_method="deactivate")
    names = example("JAX")
    epochs = [[rows(*map(jax.device_get, batch)) for batch in loader] for _ in range(2)]

    restored, rest = FeedlineLoader(photos(last_batch="drop"), names["rows"]), []
    restored.load_state_dict(loader.state_dict(steps=len(loader) + 1))
    for images, indices in restored:
        parts = zip(images.addressable_shards, indices.addressable_shards, strict=True)
        rest.append([row for pair in parts for row in rows(*(jax.device_get(part.data) for part in pair))])
    record(".", "jax", rank, epochs=epochs, rest=rest, shape=images.shape, **share_of_machine(loader.pipeline))


if __name__ == "__main__":
    main(int(sys.argv[1])) if sys.argv[1:] else run_ranks(__spec__.name, 2)

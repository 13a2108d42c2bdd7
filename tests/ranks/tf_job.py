"""A chief and a worker under MultiWorkerMirroredStrategy."""

import json
import os
import sys

from tests.ranks.support import SIZE, example, photos, record, rows, run_ranks, share_of_machine


def main(rank):
    cluster = {"chief": ["127.0.0.1:20000"], "worker": ["127.0.0.1:20001"]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": list(cluster)[rank], "index": 0}})
    names = example("TensorFlow")
    tf, strategy, FeedlineDataset = names["tf"], names["strategy"], names["FeedlineDataset"]

    def count(indices):
        return tf.math.bincount(tf.cast(indices, tf.int32), minlength=SIZE, dtype=tf.float32)

    counts = []

    def epoch_of(dataset):
        batches = []
        for images, indices in dataset:
            counts.append(strategy.reduce("SUM", strategy.run(count, (indices,)), axis=None))
            batches.append(rows(*strategy.experimental_local_results((images, indices))[0]))
        return batches

    pipeline, restored = photos(), photos()
    dataset = strategy.distribute_datasets_from_function(lambda _: FeedlineDataset(pipeline))
    epochs = [epoch_of(dataset) for _ in range(2)]
    visits = tf.add_n(counts).numpy().tolist()
    restored.load_state_dict(pipeline.state_dict(steps=len(pipeline) + 1))
    rest = epoch_of(strategy.distribute_datasets_from_function(lambda _: FeedlineDataset(restored)))
    record(".", "tf", rank, epochs=epochs, rest=rest, visits=visits, **share_of_machine(pipeline))
    strategy.reduce("SUM", strategy.run(tf.ones, ([1],)), axis=None)  # neither leaves before the other has recorded


if __name__ == "__main__":
    main(int(sys.argv[1])) if sys.argv[1:] else run_ranks(__spec__.name, 2)

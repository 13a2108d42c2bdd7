"""Two workers of Ray Train's plain trainer, which makes no process group and sets no variable that tells a rank."""

import os

import ray
import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from feedline.plugin.ray import connect
from tests.ranks.support import example, photos, record, rows, share_of_machine


def main(folder):
    connect(address="local", num_cpus=2, object_store_memory=100 << 20)
    pipeline = photos(folder)
    length_on_driver = len(pipeline)

    def work():
        os.chdir(folder)
        example("Ray Train")["train_on_worker"]()
        epochs = [[rows(*batch) for batch in pipeline] for _ in range(2)]
        restored = photos(folder)
        restored.load_state_dict(pipeline.state_dict(steps=len(pipeline) + 1))
        results = {"epochs": epochs, "rest": [rows(*batch) for batch in restored], "length_on_driver": length_on_driver}
        record(folder, "ray", ray.train.get_context().get_world_rank(), **results, **share_of_machine(pipeline))

    DataParallelTrainer(
        work,
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=os.path.join(folder, "runs")),
    ).fit()


if __name__ == "__main__":
    main(os.getcwd())

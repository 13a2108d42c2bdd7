"""The columns of the table.

A contender's module has a generator `batches(job, **options)` of `(images, *targets)`. It runs on through the
epochs, so a small data set costs nobody a restart. Only the process that times a contender imports its module.
"""

import importlib.util
from dataclasses import dataclass, field, replace
from typing import Any

FOLDERS = ("train", "val", "tiny", "web", "photos", "progressive", "png", "webp")
AUGMENTED = ("randaugment", "simclr")
RECORDS = ("tfrecord", "lmdb", "recordio", "tar")


@dataclass(frozen=True)
class Contender:
    module: str
    workloads: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)
    warm_up_epochs: int = 1
    channels_last: bool = False
    bare: str | None = None
    """For an adapter, the contender that runs its pipeline alone."""
    native: str | None = None
    """For an adapter, its framework's own loader."""

    @property
    def is_peer(self) -> bool:
        return not self.module.startswith("feedline_")


FEEDLINE_DECODES = (*FOLDERS, *AUGMENTED, *RECORDS, "ssd", "instances", "semantic")
"""The recipe of each needs a graph in `feedline_pipeline.GRAPHS`."""

CONTENDERS = {
    "dali": Contender("dali_pipeline", (*FOLDERS, *AUGMENTED, *RECORDS, "ssd")),
    "torchvision": Contender("torchvision_loader", (*FOLDERS, *AUGMENTED, "instances", "semantic")),
    "tf.data": Contender("tf_data", (*FOLDERS, "tfrecord", "cifar"), channels_last=True),
    "hand-built": Contender("hand_built", FOLDERS),
    "feedline-first": Contender("feedline_pipeline", (*FEEDLINE_DECODES, "cifar"), {"cache": "none"}),
    "feedline-later": Contender("feedline_pipeline", FEEDLINE_DECODES, warm_up_epochs=5),
    "feedline-decoded": Contender("feedline_pipeline", FEEDLINE_DECODES, {"cache": "decoded"}, warm_up_epochs=2),
    "feedline-draft": Contender("feedline_pipeline", ("photos",), {"cache": "none", "draft": True}),
}


def _through(adapter: str, bare: str, native: str) -> Contender:
    alone = CONTENDERS[bare]
    return replace(
        alone,
        module="feedline_adapters",
        workloads=tuple(name for name in ("train", "val", "cifar") if name in alone.workloads),
        options=alone.options | {"adapter": adapter},
        bare=bare,
        native=native,
    )


# Adapter, package and native loader. JAX has no loader, and its examples use tf.data.
_ADAPTERS = (("tf", "tensorflow", "tf.data"), ("pytorch", "torch", "torchvision"), ("jax", "jax", "tf.data"))
CONTENDERS |= {
    f"{adapter}-{visit}": _through(adapter, f"feedline-{visit}", native)
    for visit in ("first", "later")
    for adapter, package, native in _ADAPTERS
    if importlib.util.find_spec(package)
}

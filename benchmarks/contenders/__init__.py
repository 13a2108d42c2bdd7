"""The columns of the table.

Each module here has a generator `batches(job, **options)` of `(images, labels)`. It runs on through the epochs, so a
small data set costs nobody a restart. Only the process that times a contender imports its module.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Contender:
    module: str
    options: dict[str, Any] = field(default_factory=dict)
    warm_up_epochs: int = 1
    channels_last: bool = False

    @property
    def is_peer(self) -> bool:
        return self.module != "feedline_pipeline"


CONTENDERS = {
    "dali": Contender("dali_pipeline"),
    "torchvision": Contender("torchvision_loader"),
    "tf.data": Contender("tf_data", channels_last=True),
    "hand-built": Contender("hand_built"),
    "feedline-first": Contender("feedline_pipeline", {"cache": "none"}),
    "feedline-later": Contender("feedline_pipeline", warm_up_epochs=5),
    "feedline-decoded": Contender("feedline_pipeline", {"cache": "decoded"}, warm_up_epochs=2),
}

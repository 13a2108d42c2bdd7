"""Whether a pipeline runs on a GPU."""

import logging
import os

from feedline.backends.cuda import opening
from feedline.backends.cuda.device import Device
from feedline.backends.cuda.hardware import vet_files
from feedline.backends.cuda.jpeg.staging import stage_files
from feedline.backends.cuda.nvimagecodec import decoder_of
from feedline.core.errors import PipelineError
from feedline.core.jit import prepare
from feedline.graph.inputs import DecodeOp
from feedline.graph.tracing import making
from feedline.plan.planner import Plan

_FORCE_CPU = "FEEDLINE_FORCE_CPU"


def choose_device(plan: Plan, device_id: int | None) -> Device | None:
    if not plan.off_the_cpu or os.environ.get(_FORCE_CPU, "").strip().lower() not in ("", "0", "false"):
        return None
    insistent = next((op for op in plan.off_the_cpu if op.device == "gpu"), None)
    try:
        if device_id is None:
            raise PipelineError("The pipeline has no `device_id`, which says which GPU to use.")
        device = opening.open_device(device_id)
    except PipelineError as error:
        if insistent is not None:
            remedy = f'With device="auto", or with {_FORCE_CPU}=1 set, it would run on the CPU.'
            raise PipelineError(f"This operator needs a GPU. {error}\n  in {insistent.call}\n  {remedy}") from None
        if device_id is not None:
            logging.getLogger("feedline").warning('device="auto" runs on the CPU. %s', error)
        return None
    for op in plan.off_the_cpu:
        if isinstance(op, DecodeOp) and op.draft:
            raise PipelineError(f"`draft` decodes on the CPU only. Leave `device` out, and add .gpu().\n  in {op.call}")
        if isinstance(op, DecodeOp) and op.hardware:
            with making(op.call):
                decoder_of(device)
        if isinstance(op, DecodeOp):
            prepare(vet_files if op.hardware else stage_files)
    return device

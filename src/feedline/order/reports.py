"""What each launcher and framework says of this process's rank. A framework that is not in use is never imported."""

import contextlib
import glob
import json
import os
import re
import sys
from typing import NamedTuple

_USUAL_MOST_PER_MACHINE = 8
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|\[::1\]")


class Report(NamedTuple):
    """None is what it does not say."""

    rank: int | None = None
    world_size: int | None = None
    local_rank: int | None = None
    local_size: int | None = None
    likely_local_size: int = _USUAL_MOST_PER_MACHINE
    binds_cores: bool = False


def _number(variable: str) -> int | None:
    found = re.match(r"\d+", os.environ.get(variable, ""))
    return int(found[0]) if found else None


def torch_group() -> Report:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return Report()
    return Report(distributed.get_rank(), distributed.get_world_size())


def jax_processes() -> Report:
    """JAX does not say which processes share a machine, but each has a like part of its accelerators."""
    jax = sys.modules.get("jax")
    is_initialized = getattr(getattr(jax, "distributed", None), "is_initialized", bool)  # older releases lack it
    if jax is None or not is_initialized():  # to ask any more would start its back ends
        return Report()
    devices, sharing = jax.local_devices(), _USUAL_MOST_PER_MACHINE
    if devices[0].platform == "tpu":
        sharing = 1
    elif devices[0].platform == "gpu":
        sharing = max((len(glob.glob("/dev/nvidia[0-9]*")) or _USUAL_MOST_PER_MACHINE) // len(devices), 1)
    return Report(jax.process_index(), jax.process_count(), likely_local_size=sharing)


def ray_train() -> Report:
    if get_context := getattr(sys.modules.get("ray.train"), "get_context", None):
        with contextlib.suppress(RuntimeError, DeprecationWarning):  # raised outside a training function
            run = get_context()
            if (run.get_world_size() or 1) > 1:  # Ray Train's first version says 1 outside one
                return Report(
                    run.get_world_rank(), run.get_world_size(), run.get_local_rank(), run.get_local_world_size()
                )
    return Report()


def torchrun() -> Report:
    rank, size, local_rank, local_size = map(_number, ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    if rank is None and _number("NODE_RANK") == 0:  # Lightning's own launcher says no more until its group is made
        rank = local_rank
    return Report(rank, size, local_rank, local_size)


def tf_config() -> Report:
    """In the order of `MultiWorkerMirroredStrategy`'s input pipelines."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, job, index = config["cluster"], config["task"]["type"], int(config["task"].get("index", 0))
        chiefs, workers = ([_host(address) for address in cluster.get(name, [])] for name in ("chief", "worker"))
    except (LookupError, ValueError, TypeError, AttributeError):
        return Report()
    if job not in ("chief", "worker") or cluster.get("ps"):  # these take no steps together
        return Report(0, 1)
    hosts, rank = chiefs + workers, index + (len(chiefs) if job == "worker" else 0)
    if rank not in range(len(hosts)):
        return Report(None, len(hosts))
    return Report(rank, len(hosts), hosts[:rank].count(hosts[rank]), hosts.count(hosts[rank]))


def _host(address: str) -> str:
    host = address.rpartition(":")[0]
    return "localhost" if _LOOPBACK.fullmatch(host) else host


def open_mpi() -> Report:
    rank, size, local_rank, local_size = (
        _number(f"OMPI_COMM_WORLD_{name}") for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")
    )
    return Report(rank, size, local_rank, local_size, binds_cores=True)


def srun() -> Report:
    rank, size, local_rank, node = (
        _number(f"SLURM_{name}") for name in ("PROCID", "STEP_NUM_TASKS", "LOCALID", "NODEID")
    )
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))  # as in "4(x2),3"
    by_node = dict(enumerate(int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))))
    return Report(rank, size, local_rank, by_node.get(node or 0), binds_cores=True)


BY_PRECEDENCE = (torch_group, jax_processes, ray_train, torchrun, tf_config, open_mpi, srun)

"""Join a Ray cluster, or start one that only this machine can reach. Ray's private names are used nowhere else."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import ray
from ray._private import node, ray_constants, services

_connecting = threading.Lock()


def connect(**options: Any) -> None:
    """Do nothing if Ray is running. Else join the cluster of `RAY_ADDRESS` or `ray start`, or else start a local one.

    `options` are those of `ray.init`.
    """
    with _connecting:
        if ray.is_initialized():
            return
        if services.get_ray_address_from_environment(options.get("address"), None) not in (None, "local"):
            ray.init(**options)
            return
        with kept_local():
            ray.init(**options | {"address": "local", "include_dashboard": False})


@contextlib.contextmanager
def kept_local() -> Iterator[None]:
    """Nodes that are started within listen on loopback, and contact nobody."""
    # Ray swaps a loopback address that it is given for the machine's own, unless it is told that it has no cluster.
    settings = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            # Even with the dashboard and usage reports off, this server queries the clouds' metadata addresses.
            mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
        ):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def connection() -> tuple[str, str] | None:
    """Differs after each `ray.init`. Ask before calling Ray, which would otherwise start itself with its defaults."""
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_job_id()

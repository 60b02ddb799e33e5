"""Joins a running Ray cluster, and says what it can hold."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from cofitor import checks
from cofitor.errors import ClusterError, InputError
from cofitor.extras import require

ray = require("ray", "ray")

CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Use the connection that this process has, or make one for the while. No cluster is ever started."""
    if checks.instance("ray", address, str, 'an address, such as "auto" or "10.0.0.1:6379"') in ("", "local"):
        raise InputError('ray= names a running cluster; start one with `ray start --head`, and give "auto"')
    ours = not ray.is_initialized()
    if ours:
        try:
            if address != "auto":
                # Ray would try a wrong address for many minutes.
                place = urlsplit("//" + address.removeprefix("ray://"))
                if not (place.hostname and place.port):
                    raise ValueError("it is not of the form HOST:PORT")
                socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise ClusterError(f"cannot reach a Ray cluster at {address!r}: {error}") from None
    try:
        yield
    except ray.exceptions.RayError as error:
        raise ClusterError(f"the cluster could not finish the work: {error}") from error
    finally:
        if ours:
            ray.shutdown()


def gather(references: list[Any]) -> list[Any]:
    """The tasks' results. The first to fail raises its own error at once, without Ray's wrapping."""
    waiting = references
    try:
        while waiting:
            ready, waiting = ray.wait(waiting)
            ray.get(ready)
        return list(ray.get(references))
    except ray.exceptions.RayTaskError as error:
        cause = error.cause
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        raise cause from error


def node_cpus() -> list[int]:
    """The CPUs of each living node that has any."""
    cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    if not any(cpus):
        raise ClusterError("the cluster has no node with a CPU; start a worker node")
    return sorted(filter(None, cpus))


def room_for(cpus: int, nodes: list[int]) -> int:
    """How many processes with this many CPUs each fit on the nodes at once."""
    return sum(node // cpus for node in nodes)


def cpus_each(processes: int, most: int | None = None) -> float:
    """The most CPUs that so many equal processes can each have at once. Below 1, they share CPUs."""
    nodes = node_cpus()
    for cpus in range(min(nodes[-1], most or nodes[-1]), 0, -1):
        if room_for(cpus, nodes) >= processes:
            return cpus
    # Ray counts in ten-thousandths.
    return 10_000 // -(-processes // sum(nodes)) / 10_000

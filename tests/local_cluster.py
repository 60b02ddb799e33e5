"""A real Ray cluster of several nodes on 127.0.0.1, for the tests and the benchmarks.

Left to itself, Ray looks up its own address by a route to the internet, reports usage, and asks for
cloud metadata even with reports off. The settings here stop each of those, and the cluster starts
only where loopback is the one network: `unshare -rn sh -c 'ip link set lo up && COMMAND'`.
"""

import os
import socket
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil


def worker_processes():
    """This cluster's workers that are training a stage."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.name().startswith("ray::Worker"):
                found.append(child)
    return found


@contextmanager
def local_cluster(cpus=(1, 1), object_store_bytes=200 << 20):
    """A head with no CPU, and a node for each entry of `cpus`. Ray must not have been imported."""
    with open("/proc/net/route") as routes:
        if len(routes.readlines()) > 1:
            raise RuntimeError("this network namespace has more than loopback; use `unshare -n`")
    socket.create_server(("127.0.0.1", 0)).close()
    with tempfile.TemporaryDirectory() as home:
        # Where this file exists, Ray reads its cloud's name from it and does not probe.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # With this off, every process takes loopback for its address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with mock.patch.dict(os.environ, settings):
            from ray.cluster_utils import Cluster

            class LocalCluster(Cluster):
                def add_worker_node(self, cpus, **options):
                    options |= {"node_ip_address": "127.0.0.1", "object_store_memory": object_store_bytes}
                    self.add_node(num_cpus=cpus, **options)

            cluster = LocalCluster()
            try:
                cluster.add_worker_node(0, include_dashboard=False)
                for count in cpus:
                    cluster.add_worker_node(count)
                os.environ["RAY_ADDRESS"] = cluster.address
                yield cluster
            finally:
                cluster.shutdown()

"""Dask clients, for local worker processes or an existing cluster."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask.config
from distributed import Client, LocalCluster

LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
    "distributed.scheduler.allowed-failures": 0,  # TaskQueue repeats the tasks of a worker that has died.
    # By default, a worker that is absent 15 seconds after a death is never restarted again.
    "distributed.deploy.lost-worker-timeout": "1000d",
}


@contextmanager
def open_client(
    scheduler: str | None, worker_count: int | None, device: str, max_worker_count: int = 2**16
) -> Iterator[Client]:
    """Connect to `scheduler`, or start `worker_count` local processes: by default one per core, or one for a GPU."""
    if worker_count is not None and worker_count < 1:
        raise ValueError(f"--workers must be at least 1, got {worker_count}")
    with ExitStack() as stack:
        cluster: LocalCluster | str | None = scheduler
        if scheduler is None:
            stack.enter_context(dask.config.set(LOCAL_SETTINGS))
            # One thread per worker, because a run's CPU time is that of its process.
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=worker_count
                    or (1 if device == "gpu" else min(os.process_cpu_count() or 1, max_worker_count)),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
            )
        yield stack.enter_context(Client(cluster, set_as_default=False))

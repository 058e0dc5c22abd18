"""Worker pools for grading: local threads, which only wait for kernels, or a Dask cluster."""

import asyncio
import ipaddress
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from d2lmini.common.errors import EnvironmentUnavailableError, InvalidInputError
from d2lmini.grading.sandbox import environment

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class WorkerPool:
    executor: Executor
    count_workers: Callable[[], int]  # the number of jobs that can currently run at once
    sandboxed: bool
    is_local: bool


def count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def open_local_pool(worker_count: int, sandboxed: bool) -> Iterator[WorkerPool]:
    if sandboxed:
        environment.detect_sandbox_features()  # raises if the machine has no sandbox
    executor = ThreadPoolExecutor(worker_count)
    try:
        yield WorkerPool(executor, lambda: worker_count, sandboxed, is_local=True)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_cluster_pool(address: str, sandboxed: bool) -> Iterator[WorkerPool]:
    """Connect to the Dask scheduler at `address`, which reassigns the jobs of a lost worker."""
    require_private_channel(address, "scheduler")
    try:
        from distributed import Client
    except ImportError:
        raise EnvironmentUnavailableError(
            "--scheduler needs Dask: install d2lmini with its `cluster` extra."
        ) from None
    try:
        # A `Client` that fails to connect hangs in its clean-up, and hides the cause.
        asyncio.run(_probe_scheduler(address))
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        hint = " Check the TLS settings." if "tls" in f"{address} {error}".lower() else ""
        raise EnvironmentUnavailableError(
            f"The Dask scheduler at {address} cannot be reached ({error}).{hint}"
        ) from None
    last_worker_time = time.monotonic()

    def count_workers() -> int:
        nonlocal last_worker_time
        try:
            thread_counts = client.nthreads()
        except (OSError, AttributeError):
            message = f"The Dask scheduler at {address} was lost."
            raise EnvironmentUnavailableError(message) from None
        for worker_address in thread_counts:
            require_private_channel(worker_address, "worker")
        thread_count = sum(thread_counts.values())
        last_worker_time = time.monotonic() if thread_count else last_worker_time
        if time.monotonic() - last_worker_time > WORKER_TIMEOUT_SECONDS:
            raise EnvironmentUnavailableError(f"The Dask scheduler at {address} has no workers.")
        return int(thread_count)

    try:
        while not count_workers():
            time.sleep(0.2)
        try:
            if sandboxed:
                client.run(environment.detect_sandbox_features)
        except ImportError as error:
            message = f"A worker at {address} lacks d2lmini: {error}."
            raise EnvironmentUnavailableError(message) from None
        executor = client.get_executor(pure=False, retries=2)
        yield WorkerPool(executor, lambda: max(1, count_workers()), sandboxed, is_local=False)
    finally:
        with suppress(OSError):
            client.close(CONNECT_TIMEOUT_SECONDS)


def require_private_channel(address: str, role: str) -> None:
    """Raise unless `address` is encrypted or on loopback. No hostname is resolved."""
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if url.scheme in ("tls", "wss"):
            return
        # Dask has no user information in an address, and would parse another host from it.
        host = "" if "@" in address else url.hostname or ""
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise InvalidInputError(
        f"The Dask {role} at {address} is not on loopback, so hidden tests and submissions would "
        "travel unencrypted: use a tls:// address, as docs/isolation.md describes."
    )


async def _probe_scheduler(address: str) -> None:
    from distributed import Security
    from distributed.comm.core import connect

    settings = Security().get_connection_args("client")
    await (await connect(address, timeout=CONNECT_TIMEOUT_SECONDS, **settings)).close()

"""Jobs that follow the work, and are replaced when lost. Dask alone never asks SLURM about them."""

# Subclasses inherit Dask's untyped methods.
# mypy: allow-untyped-calls

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from distributed.deploy.adaptive import Adaptive

from gpdask.engine.connection import NEWS, NO_WORKERS
from gpdask.engine.slurm_jobs import JobRequest, SlurmError, WorkerJob

_MOST_FALSE_STARTS = 3
_PAUSE_SECONDS = 60
_IDLE_SECONDS = 60
_ORDINARY_WAIT_SECONDS = 10


class JobKeeper(Adaptive):
    cluster: Any

    def __init__(self, cluster: Any, request: JobRequest, **limits: Any) -> None:
        super().__init__(cluster, interval="1s", wait_count=_IDLE_SECONDS, **limits)
        self._request = request
        self._false_starts = 0
        self._last_failure = ""
        self._absent: set[str] = set()
        self._changed = self._asked = self._failed = self._told = time.monotonic()
        self._news: set[str] = set()

    async def safe_target(self) -> int:
        await self._drop_ended_jobs()
        if time.monotonic() - self._failed > _PAUSE_SECONDS and not self._absent:
            self._false_starts = 0
        target = await super().safe_target()
        if self._false_starts < _MOST_FALSE_STARTS:
            return target
        if not self.plan:
            self._cancel_waiting_work()
        return min(target, len(self.plan))

    async def target(self) -> int:
        wanted = int(await super().target())
        # Until it has seen a worker, Dask takes each for one thread.
        return wanted if self.observed else math.ceil(wanted / self._request.cores)

    async def _drop_ended_jobs(self) -> None:
        absent: dict[str, WorkerJob] = {}
        present = {worker.name for worker in self.cluster.scheduler.workers.values()}
        for name, job in self.cluster.workers.items():
            if name not in present:
                absent[name] = job
            elif not job.has_joined:
                job.has_joined, self._false_starts = True, 0
        now = time.monotonic()
        if absent.keys() != self._absent:
            self._absent, self._changed = set(absent), now
        # The longer nothing changes, the less often SLURM's controller is troubled.
        if not absent or now - self._asked < min(max((now - self._changed) / 5, 2), 30):
            return
        self._asked = now
        with suppress(SlurmError):  # A busy controller is asked again.
            queue = await asyncio.to_thread(self._request.queue)
            ended = [name for name, job in absent.items() if job.job_id not in queue]
            for name in ended:
                self._note_end(absent[name])
            if now - self._changed > _ORDINARY_WAIT_SECONDS:
                for reason in filter(None, queue.values()):
                    self._tell(f"Jobs are waiting in SLURM's queue. Its reason: {reason}.")
            if ended:
                await self.cluster.scale_down(ended)

    def _note_end(self, job: WorkerJob) -> None:
        if job.has_joined:
            self._false_starts = 0  # Its place under a limit on jobs is free again.
            log = self._request.end_of_log(job.job_id)
            self._tell(f"SLURM job {job.job_id} ended, and is replaced if work remains. {log}")
            return
        self._false_starts += 1
        self._failed = time.monotonic()
        self._last_failure = job.refusal or (
            f"SLURM job {job.job_id} ended before its worker started. "
            + self._request.end_of_log(job.job_id)
        )
        if self._false_starts == 1:
            self._tell(self._last_failure)

    def _cancel_waiting_work(self) -> None:
        scheduler = self.cluster.scheduler
        message = f"No worker could be started in {self._false_starts} tries. {self._last_failure}"
        for name, client in list(scheduler.clients.items()):
            waiting = [
                task.key for task in client.wants_what if task.state not in ("memory", "erred")
            ]
            if waiting:
                # Dask's own cancelling trips over tasks that no client holds a future of.
                scheduler.client_releases_keys(waiting, name)
                notice = {"keys": waiting, "reason": NO_WORKERS, "msg": message}
                scheduler.client_send(name, {"op": "cancelled-keys", **notice})

    def _tell(self, message: str) -> None:
        """Each message once in ten minutes."""
        if time.monotonic() - self._told > 600:
            self._news, self._told = set(), time.monotonic()
        if message not in self._news:
            self._news.add(message)
            self.cluster.scheduler.log_event(NEWS, message)

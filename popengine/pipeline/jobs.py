"""Workers in Slurm or PBS jobs. dask-jobqueue writes and submits the jobs, and those that end are replaced."""

import getpass
import itertools
import logging
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import dask
from dask.utils import format_bytes
from distributed import Client, Security, Status

from popengine.config.cluster import Jobs, plain_word
from popengine.errors import InputError, under
from popengine.execution.scheduler import expecting_threads

logger = logging.getLogger(__name__)

LOOPBACK_PORT = "127.0.0.1:0"
POLL_SECONDS = 10  # the queue is asked only about jobs that have no worker
_IDLE_SECONDS = 120  # before a job is given up: longer than the pauses between stages


class _System(NamedTuple):
    cluster: str  # in dask-jobqueue
    submit: str
    list_jobs: list[str]  # followed by a user's name


_SYSTEMS = {
    "slurm": _System("SLURMCluster", "sbatch", ["squeue", "--noheader", "--format=%i", "--user"]),
    "pbs": _System("PBSCluster", "qsub", ["qselect", "-u"]),
}


@contextmanager
def on_jobs(system: str, settings: Jobs) -> Iterator[Client]:
    # Dask would drop a lost job from its list of those running, but neither from its plan nor for a job of several.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1000d"}),
        _job_cluster(system, settings) as cluster,
        Client(cluster) as client,
        expecting_threads(settings.jobs.max * settings.cores),
    ):
        cluster.scale(jobs=settings.jobs.min)
        cluster.adapt(
            minimum_jobs=settings.jobs.min, maximum_jobs=settings.jobs.max, interval="1s", wait_count=_IDLE_SECONDS
        )
        workers = f"{settings.cores} x {format_bytes(settings.worker_memory)}"
        logger.info(
            "Submitting %d of up to %d jobs of %s. Waiting for one.", settings.jobs.min, settings.jobs.max, workers
        )
        with _Keeper(cluster, client, _SYSTEMS[system]).watching(settings.log_directory or Path.cwd()):
            while not client.nthreads():  # unlike wait_for_workers, it ends if the client is closed
                time.sleep(0.1)
            yield client


class _NotingRefusal:
    """For a job's class. Dask submits in the background, where a refusal would be lost and would break its closing."""

    refusal = ""

    async def start(self) -> None:
        try:
            await super().start()  # type: ignore[misc]
        except RuntimeError as error:
            self.refusal, self.status = " ".join(str(error).rpartition("stderr:")[2].split()), Status.failed
            logger.warning("A job of workers was refused: %s", self.refusal)


def _job_cluster(system: str, settings: Jobs) -> Any:
    """A scheduler in this process, and no jobs yet."""
    try:
        import cryptography  # noqa: F401
        import dask_jobqueue
    except ImportError:
        raise InputError(f'cluster.{system} needs an extra. In the checkout: pip install ".[cluster]"') from None
    if not shutil.which(_SYSTEMS[system].submit):
        raise InputError(f"cluster.{system} needs {_SYSTEMS[system].submit}, which is not on the PATH here.")
    options = settings.model_dump(mode="json", exclude={"jobs"}, exclude_none=True)
    site = dask.config.get(f"jobqueue.{system}")
    if not settings.shared_temp_directory and not site.get("shared-temp-directory"):
        with under(f"cluster.{system}.shared_temp_directory, by default the working folder"):
            options["shared_temp_directory"] = plain_word(str(Path.cwd()))
    kind = getattr(dask_jobqueue, _SYSTEMS[system].cluster)
    try:
        return kind(
            **options,
            job_cls=type("Job", (_NotingRefusal, kind.job_cls), {}),
            processes=settings.cores,
            job_name="popengine",
            python=shlex.quote(sys.executable),
            # The scheduler must listen on the network, and runs whatever it is sent. So there is always TLS.
            security=Security() if dask.config.get("distributed.comm.tls.ca-file") else True,
            scheduler_options={**site["scheduler-options"], "dashboard_address": LOOPBACK_PORT},
            worker_extra_args=[*site["worker-extra-args"], "--dashboard-address", LOOPBACK_PORT],
            silence_logs=logging.CRITICAL,
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cluster.{system}: {error}") from None


class _Keeper:
    """Has a job that ends replaced, as at its time limit. One that never gave a worker would only fail again."""

    def __init__(self, cluster: Any, client: Client, system: _System) -> None:
        self._cluster, self._client, self._system = cluster, client, system
        self._has_worked: set[str] = set()
        self._done = threading.Event()
        self._failure: Exception | None = None

    @contextmanager
    def watching(self, logs: Path) -> Iterator[None]:
        threading.Thread(target=self._watch, args=[logs], daemon=True).start()
        try:
            yield
        except Exception as error:
            raise self._failure or error from None
        finally:
            self._done.set()

    def _watch(self, logs: Path) -> None:
        for second in itertools.count(1):
            if self._done.wait(1):
                return
            jobs, connected = dict(self._cluster.workers), self._cluster.observed
            suffixes = self._cluster.new_spec.get("group", [""])
            idle = {name for name in jobs if not any(name + suffix in connected for suffix in suffixes)}
            self._has_worked |= jobs.keys() - idle
            if not idle or second % POLL_SECONDS:
                continue
            try:
                queued = self._queued()
            except (OSError, subprocess.SubprocessError):
                continue  # the queue is asked again soon
            ended = {name for name in idle if jobs[name].job_id not in queued}
            if spent := ended & self._has_worked:
                logger.info("Replacing %d of the workers' jobs, which ended.", len(spent))
                self._cluster.sync(self._cluster.scale_down, spent)
            elif ended == self._cluster.worker_spec.keys():
                self._give_up([job.refusal for job in jobs.values() if job.refusal], logs)
                return

    def _queued(self) -> list[str]:
        command = [*self._system.list_jobs, getpass.getuser()]
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
        return re.findall(r"^\s*(\d+)", listing, re.MULTILINE)

    def _give_up(self, refusals: list[str], logs: Path) -> None:
        if refusals:
            self._failure = InputError(f"{self._system.submit} refused the workers' jobs: {refusals[0]}")
        else:
            self._failure = ChildProcessError(
                f"Every job ended before its workers connected. See their logs in {logs}."
            )
        self._client.close()  # which ends whatever waits on it

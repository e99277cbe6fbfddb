"""Preloaded by Dask's workers. It logs each task, and makes a mishap befall the run in the middle of one step."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from distributed import WorkerPlugin

_AT_TASK = 4  # of the step, over all workers


def fill_disk(folder):
    with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


MISHAPS = {
    "worker killed": lambda folder: os.kill(os.getpid(), signal.SIGKILL),
    "all killed": lambda folder: os.killpg(0, signal.SIGKILL),
    "Ctrl-C": lambda folder: os.killpg(0, signal.SIGINT),
    "time limit": lambda folder: os.kill(os.getpgrp(), signal.SIGTERM),
    "disk filled": fill_disk,
}


class Mishap(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish != "executing":
            return
        log, step = Path(os.environ["MISHAP_LOG"]), str(key[0]).rpartition("-")[0]
        with log.open("a") as file:
            file.write(f"{step}\n")
        if step in os.environ["MISHAP_STEPS"].split() and log.read_text().split().count(step) >= _AT_TASK:
            with suppress(FileExistsError):
                log.with_suffix(f".{step}").touch(exist_ok=False)  # only once
                MISHAPS[os.environ["MISHAP"]](Path(os.environ["MISHAP_FOLDER"]))


async def dask_setup(worker):
    await worker.plugin_add(Mishap())

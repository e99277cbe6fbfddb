"""Where a run's tasks go."""

import re
from typing import Annotated, Any, Self

from dask.utils import parse_bytes
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from popengine.config.sections import SEVERAL, Location, Section
from popengine.errors import InputError, listed

MAX_JOBS = 10_000
LEAST_WORKER_MEMORY = 5 * 10**8
_KINDS = [("workers", "memory_limit"), ("scheduler",), ("scheduler_file",), ("slurm",), ("pbs",)]


def _size(text: str) -> str:
    try:
        if re.fullmatch(r"[\d.]+ ?[A-Za-z]*", text) and parse_bytes(text) >= LEAST_WORKER_MEMORY:
            return text
    except ValueError:
        pass
    raise InputError(f"{text} must be a size like 3GB, and at least 500MB")


def plain_word(text: Any) -> Any:
    """dask-jobqueue writes these into the job script unquoted."""
    if not re.fullmatch(r"[\w./@][\w./@:+,=-]*", str(text), re.ASCII):
        raise InputError(
            f"{str(text)!r} goes into a job script, so may hold only letters, digits and . _ - / @ : + , ="
        )
    return text


def _walltime(given: Any) -> Any:
    # YAML reads a bare 12:00:00 as 43200, and 12:00 as 720.
    if not isinstance(given, str) or not re.fullmatch(r"(\d+-)?\d+:\d\d:\d\d", given, re.ASCII):
        raise InputError('write it in quotes, as hours, minutes and seconds: "12:00:00"')
    return given


def _as_range(given: Any) -> Any:
    return given if isinstance(given, dict) else {"min": given, "max": given}


Size = Annotated[str, AfterValidator(_size)]
Word = Annotated[str, AfterValidator(plain_word)]
Folder = Annotated[Location, AfterValidator(plain_word)]
Lines = Annotated[list[Annotated[str, Field(pattern=r"^[^\r\n]*$")]], SEVERAL]


class JobCount(Section):
    min: int = Field(default=1, ge=1)
    max: int = Field(le=MAX_JOBS)

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.max < self.min:
            raise InputError(f"there must be from {self.min} to {MAX_JOBS:,} jobs")
        return self


class Jobs(Section):
    """Batch jobs of workers. The keys after `jobs` are dask-jobqueue's, whose own settings fill in the rest."""

    jobs: Annotated[JobCount, BeforeValidator(_as_range)] = JobCount(max=1)
    cores: int = Field(ge=1, le=1024)
    memory: Size
    walltime: Annotated[str, BeforeValidator(_walltime)] | None = None
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    resource_spec: Word | None = None  # PBS only
    log_directory: Folder | None = None
    shared_temp_directory: Folder | None = None
    job_extra_directives: Lines | None = None
    job_directives_skip: Lines | None = None
    job_script_prologue: Lines | None = None

    @property
    def worker_memory(self) -> int:
        return parse_bytes(self.memory) // self.cores

    @model_validator(mode="after")
    def _enough_memory(self) -> Self:
        if self.worker_memory < LEAST_WORKER_MEMORY:
            raise InputError(
                f"memory is for a whole job, and {self.memory} gives its {self.cores} cores under 500MB each"
            )
        return self


class Cluster(Section):
    workers: int | None = Field(default=None, ge=1, le=1024)
    memory_limit: Size | None = None
    scheduler: str | None = None
    scheduler_file: Location | None = None
    slurm: Jobs | None = None
    pbs: Jobs | None = None

    @property
    def _kinds(self) -> list[str]:
        """For each kind of cluster that is asked for, a key that asks."""
        return [given[0] for keys in _KINDS if (given := [key for key in keys if getattr(self, key) is not None])]

    @property
    def is_local(self) -> bool:
        return set(self._kinds) <= set(_KINDS[0])

    def overridden_by(self, other: "Cluster") -> "Cluster":
        """Another kind of cluster replaces this one, and a local one's settings add to a local one's."""
        if other.is_local and (self.is_local or not other._kinds):
            return self.model_copy(update=other.model_dump(exclude_none=True))
        return other

    def at_full_size(self) -> "Cluster":
        """With all of its jobs from the start, and none given up."""
        return self.model_copy(
            update={
                system: jobs.model_copy(update={"jobs": JobCount(min=jobs.jobs.max, max=jobs.jobs.max)})
                for system, jobs in [("slurm", self.slurm), ("pbs", self.pbs)]
                if jobs
            }
        )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self._kinds) > 1:
            raise InputError(f"{listed(self._kinds)} ask for different kinds of cluster. Give one")
        if self.slurm and self.slurm.resource_spec:
            raise InputError("resource_spec is PBS's. For Slurm, use job_extra_directives")
        return self

"""Where a run's tasks go."""

from pydantic import Field

from popengine.config.sections import Section


class Cluster(Section):
    scheduler: str | None = None
    workers: int | None = Field(default=None, ge=1, le=1024)
    memory_limit: str | None = None

"""The distinct haloes of a catalogue, which are all that the statistics of reionization measure."""

from collections.abc import Collection
from typing import Any

from popengine.catalogue.reading import Catalogue
from popengine.errors import InputError
from popengine.selection import Where, intersection
from popengine.statistics.sample import Sample


def check_distinct(columns: Collection[str], all_distinct: bool, *, holder: Any) -> None:
    if "is_satellite" not in columns and not all_distinct:
        raise InputError(
            f"Only distinct haloes are measured, but {holder} has no is_satellite to tell them by. Ingest that "
            "column, or set `all_distinct` if the catalogue holds no subhaloes."
        )


def distinct_sample(halos: Catalogue, where: Where | None, all_distinct: bool) -> Sample:
    check_distinct(halos.columns, all_distinct, holder=halos.path)
    centrals = Sample.of(halos, {"is_satellite": False} if "is_satellite" in halos.columns else {})
    return Sample(halos, intersection(Sample.of(halos, where).ranges, centrals.ranges))

"""A config's haloes, tracers and tables: opened, and when the time comes, made into catalogues."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from popengine.catalogue.reading import Catalogue, open_catalogue
from popengine.columns import STANDARD, Column
from popengine.config.data import Data
from popengine.readers.opening import open_source
from popengine.readers.source import Source
from popengine.readers.stored import CatalogueReader
from popengine.selection import as_ranges
from popengine.simulation import Ranges
from popengine.synthetic.box import SyntheticReader
from popengine.transfer.hosts import with_hosts
from popengine.transfer.ingestion import check_ingestible, checked_chunk_rows, ingest

_DESCRIPTION = (
    "format",
    "columns",
    "units",
    "box_size",
    "redshift",
    "cosmology",
    "partial",
    "zoom",
    "provenance",
    "subsample",
    "seed",
)


@dataclass(frozen=True)
class Input:
    settings: Data
    source: Source
    cut: Ranges

    @classmethod
    def opened(cls, settings: Data, *, only: list[str] | None = None) -> "Input":
        """Reads metadata alone. `only` names the columns of a table that need not become a catalogue."""
        if settings.synthetic:
            origin: object = SyntheticReader(**settings.synthetic.reader_options)
        else:
            origin = settings.source[0] if settings.source and len(settings.source) == 1 else settings.source
        options = {name: getattr(settings, name) for name in _DESCRIPTION}
        only = only and [*only, *settings.where]
        source = with_hosts(open_source(origin, only=only, also=settings.where, demand_units=True, **options))
        if only is None:
            check_ingestible(source)
            checked_chunk_rows(settings.chunk_rows)
        return cls(settings, source, as_ranges(settings.where, source.columns, source.simulation))

    @property
    def columns(self) -> dict[str, Column]:
        """Of the catalogue that it becomes."""
        return {"id": STANDARD["id"]} | self.source.columns

    @property
    def stored_columns(self) -> dict[str, Column]:
        return {"id": STANDARD["id"]} | {name: field.column for name, field in self.source.fields.items()}

    @cached_property
    def extent(self) -> tuple[int, int]:
        """Its rows before any cut, and the rows of a chunk."""
        reader = self.source.reader
        own = reader.catalogue.header if isinstance(reader, CatalogueReader) and self.is_catalogue else self.settings
        return self.source.expected_rows(), own.chunk_rows

    @property
    def is_catalogue(self) -> bool:
        """Whether it can be used where it is: the settings add nothing to what it says of itself."""
        reader = self.source.reader
        changes = self.settings.model_fields_set & {"columns", "units", "where", "chunk_rows"}
        return isinstance(reader, CatalogueReader) and not changes and reader.simulation == self.source.simulation

    def ingested(self, path: Path, *, overwrite: bool = True) -> Catalogue:
        return ingest(self.source, path, where=self.cut, chunk_rows=self.settings.chunk_rows, overwrite=overwrite)

    def as_catalogue(self, path: Path) -> Catalogue:
        """Ingested to `path`, unless it is one already."""
        return open_catalogue(self.source.reader.files[0]) if self.is_catalogue else self.ingested(path)

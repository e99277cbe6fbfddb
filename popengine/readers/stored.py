"""A popengine catalogue as a table: to train on, or to ingest again with other chunks or a cut."""

from collections.abc import Collection
from typing import Any

import numpy as np

from popengine.catalogue.reading import Catalogue
from popengine.readers.reader import RawColumn, Reader
from popengine.simulation import Simulation


class CatalogueReader(Reader):
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.label = str(catalogue.path)
        self.files = [store.path for store in catalogue.lineage()]
        self.simulation = Simulation(**{name: getattr(catalogue.header, name) for name in Simulation.model_fields})
        self.columns = {
            name: RawColumn(np.dtype(column.dtype), (column.width,) * bool(column.width), column.unit)
            for name, column in catalogue.columns.items()
            if any(name in store.header.columns for store in catalogue.lineage())
        }

    def blocks(self, names: Collection[str]) -> range:
        return range(self.catalogue.header.chunk_count)

    def read(self, block: int, names: Collection[str]) -> dict[str, np.ndarray]:
        return {name: self.catalogue.read(name, block) for name in names}

    def rows_in(self, block: int) -> int:
        return self.catalogue.rows_in(block)

    def locate(self, block: int, row: int) -> str:
        return f"row {self.catalogue.header.chunk_slice(block).start + row} of {self.label}"

    def identity(self, names: Collection[str]) -> Any:
        return self.catalogue.fingerprint

"""Where things go in a run's folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def halos(self) -> Path:
        return self.root / "halos.zarr"

    @property
    def tracers(self) -> Path:
        return self.root / "tracers.zarr"

    @property
    def densities(self) -> Path:
        return self.root / "densities.zarr"

    @property
    def truth(self) -> Path:
        return self.root / "truth.zarr"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    def training(self, model: str, table: int, stage: str) -> Path:
        """Only for a table that must be matched, cleaned or given densities."""
        return self.root / "training" / f"{model}.{table}.{stage}.zarr"

    def snapshot(self, name: str, stage: str) -> Path:
        """In a series of snapshots."""
        return self.root / "snapshots" / name / f"{stage}.zarr"

    def model(self, name: str) -> Path:
        return self.root / "models" / f"{name}.model"

    def evaluation(self, model: str) -> Path:
        return self.root / "figures" / model

    def matched_figure(self, model: str) -> Path:
        return self.evaluation(model) / "matched.png"

    def matched_table(self, model: str, table: int) -> Path:
        return self.table(model, f"matched_fraction.{table}")

    def galaxies(self, model: str) -> Path:
        return self.root / "galaxies" / f"{model}.zarr"

    def table(self, model: str, statistic: str) -> Path:
        return self.root / "results" / f"{model}.{statistic}.ecsv"

    def figure(self, statistic: str) -> Path:
        return self.root / "figures" / f"{statistic}.png"

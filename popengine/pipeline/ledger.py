"""The steps of a run whose results are plain files, such as tables and figures: which of them are still current."""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astropy.table import QTable
from matplotlib.figure import Figure

from popengine.execution.receipts import Receipts, working_in
from popengine.execution.scheduler import check_workers
from popengine.files import claimed, make_folder, remove_partials
from popengine.fingerprints import fingerprint
from popengine.report.style import save_figure
from popengine.report.tables import read_table, write_table
from popengine.version import REVISION

FOLDER = ".popengine"


@dataclass(frozen=True)
class Ledger:
    root: Path  # of the run

    @classmethod
    @contextmanager
    def claiming(cls, root: Path, inputs: Iterable[Path]) -> Iterator["Ledger"]:
        """No other run may use the folder meanwhile."""
        with claimed(root, lock=root / FOLDER / "lock"):
            for folder in [
                root,
                *(root / name for name in (FOLDER, "models", "results", "figures")),
                *root.glob("figures/*/"),
            ]:
                remove_partials(folder)
            # A new name, since a node may have a folder of its own at the same path.
            probe = root / FOLDER / f"probe.{uuid.uuid4().hex}.partial"
            probe.touch()
            check_workers([*inputs, probe])
            probe.unlink()
            yield cls(root)

    def once(self, step: Path, recipe: Any, make: Callable[[], Sequence[Path]]) -> list[Path]:
        """The files that `make` writes. It does not run if they are, byte for byte, what it last made of this recipe.

        `step` is any path in the run that is this step's alone.
        """
        receipts, name = Receipts(self.root / FOLDER), fingerprint(step.relative_to(self.root).as_posix())
        # Unlike catalogues, these have no version of their algorithm, so any change to popengine makes them stale.
        recipe = fingerprint([REVISION, recipe])
        with suppress(KeyError, OSError):
            earlier, digests = receipts.get(name)
            if earlier == recipe and all(_digest(self.root / file) == digest for file, digest in digests.items()):
                return [self.root / file for file in digests]
        with self.working(step, recipe):
            files = list(make())
            receipts.put(name, [recipe, {file.relative_to(self.root).as_posix(): _digest(file) for file in files}])
        return files

    def table(self, path: Path, recipe: Any, measure: Callable[[], QTable]) -> QTable:
        """The table at `path`, which is measured and written unless it is current."""
        measured: list[QTable] = []

        def make() -> list[Path]:
            measured.append(measure())
            write_table(measured[0], path)
            return [path]

        self.once(path, recipe, make)
        return measured[0] if measured else read_table(path)

    def figure(self, path: Path, recipe: Any, draw: Callable[[], Figure]) -> None:
        self.once(path, recipe, lambda: save_figure(draw(), path))

    @contextmanager
    def working(self, step: Path, recipe: str = "any") -> Iterator[None]:
        """Lend a step a folder, which outlives an interruption."""
        attempts = self.root / FOLDER / f"{fingerprint(step.relative_to(self.root).as_posix())}.unfinished"
        for stale in set(attempts.glob("*")) - {attempts / recipe}:
            shutil.rmtree(stale, ignore_errors=True)
        make_folder(attempts / recipe)
        with working_in(attempts / recipe):
            yield
        shutil.rmtree(attempts, ignore_errors=True)


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()

"""The steps of a run whose results are plain files, such as tables and figures: which of them are still current."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from popengine.execution.receipts import Receipts, working_in
from popengine.execution.scheduler import check_workers
from popengine.files import claimed, make_folder
from popengine.fingerprints import fingerprint
from popengine.version import REVISION

FOLDER = ".popengine"


@dataclass(frozen=True)
class Ledger:
    root: Path  # of the run

    @classmethod
    @contextmanager
    def claiming(cls, root: Path) -> Iterator["Ledger"]:
        """No other run may use the folder meanwhile."""
        with claimed(root, lock=root / FOLDER / "lock"):
            check_workers([root / FOLDER])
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

    @contextmanager
    def working(self, step: Path, recipe: str) -> Iterator[None]:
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

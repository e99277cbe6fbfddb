"""Making a store beside its path, and moving it there only when it is whole.

Whatever goes wrong meanwhile, the path holds what it held before. The folder beside it is named after the
recipe, so a rerun finds its own unfinished work and never anyone else's.
"""

import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from popengine.catalogue.header import INDEX_GROUP, Header, Parent, read_attributes, read_header
from popengine.errors import InputError, RecoverableError, listed
from popengine.files import claimed, make_folder, refuse_foreign, remove_partials
from popengine.fingerprints import fingerprint

_SUFFIX = ".popengine-unfinished-"
_ARRAY_FILE = re.compile(r"zarr\.json|c(\.\d+)+|.*\.[0-9a-f]{32}\.partial")


@dataclass(frozen=True)
class Output:
    """A path, and the recipe for what it is to hold: the stage, its version, settings and inputs."""

    path: Path
    recipe: dict[str, Any]
    overwrite: bool = False

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.recipe)

    @property
    def folder(self) -> Path:
        """Where the store is made."""
        return self.path.with_name(self.path.name + _SUFFIX + self.fingerprint)

    @property
    def scratch(self) -> Path:
        """For files that only the making needs. No column can have this name."""
        return self.folder / ".scratch"

    def is_done(self) -> bool:
        """Whether the path holds this recipe's whole result. Raises if it holds what may not be replaced."""
        header = self.earlier_header()
        return header is not None and all(array.is_whole() for array in header.arrays(self.path))

    @contextmanager
    def staged(self, *, inputs: Iterable[Path], resume: bool) -> Iterator[None]:
        """Provide `folder`. After an interruption, and with `resume`, it keeps what was finished."""
        for source in inputs:
            if source.is_relative_to(self.path) or self.path.is_relative_to(source):
                raise InputError(f"Writing {self.path} would change the input {source}. Choose another path.")
        self._check_replaceable()
        with claimed(self.path, lock=self.path.with_name(f"{self.path.name}.popengine-lock")):
            for leftover in unfinished_beside(self.path):
                if leftover != self.folder or not resume:
                    self._discard(leftover)
            make_folder(self.scratch)
            self._salvage()
            try:
                yield
            except BaseException as error:
                is_useless = isinstance(error, InputError) and not isinstance(error, RecoverableError)
                if is_useless or not resume or not any(self.scratch.glob("*")):
                    self._discard(self.folder)
                raise

    def earlier_header(self) -> Header | None:
        """Of the store at the path, if it is of this recipe. It may have lost chunks."""
        header = self._occupant()
        return header if header and header.fingerprint == self.fingerprint else None

    def publish(self, header: Header) -> None:
        """Move the finished store to its path."""
        for array in header.arrays(self.folder):
            if not array.is_whole():
                raise RecoverableError(
                    f"Chunks are missing from {array.path}. Do all workers share this file system, and is this "
                    "the only run that writes there?"
                )
            remove_partials(array.path)
        self._check_replaceable()
        header.write(self.folder)
        # Deleting takes long, so it comes last: a kill meanwhile then costs no work.
        unwanted = [self._set_aside(self.scratch), self._set_aside(self.path)]
        self.folder.rename(self.path)
        for folder in unwanted:
            shutil.rmtree(folder, ignore_errors=True)

    def relink(self, parent: Parent) -> None:
        """Point the finished store at where its parent now is."""
        header = read_header(self.path)
        if header.parent != parent:
            header.replace(parent=parent).write(self.path)

    def _occupant(self) -> Header | None:
        refuse_foreign(self.path, is_store_or_empty)
        if read_attributes(self.path) is None:
            return None
        header = read_header(self.path)
        if header.fingerprint != self.fingerprint and not self.overwrite:
            changed = [
                key for key in self.recipe if fingerprint(self.recipe[key]) != fingerprint(header.recipe.get(key))
            ]
            raise InputError(
                f"{self.path} holds a catalogue made another way (it differs in {listed(changed)}). Choose "
                "another path, or pass overwrite=True (--overwrite) to replace it."
            )
        return header

    def _check_replaceable(self) -> None:
        header = self._occupant()
        if header and (foreign := list(_foreign_entries(self.path, header))):
            raise InputError(
                f"Replacing {self.path} would delete what popengine did not put there: {listed(foreign, 5)}. "
                "Move that out, or choose another path."
            )

    def _salvage(self) -> None:
        """Start from the sound chunks of a store that has lost some. It stays as it is until the new one is whole."""
        if header := self.earlier_header():
            for old, new in zip(header.arrays(self.path), header.arrays(self.folder), strict=True):
                make_folder(new.path)
                for chunk in filter(old.has, range(old.chunk_count)):
                    with suppress(OSError):  # without hard links, the chunk is made again
                        new.file(chunk).hardlink_to(old.file(chunk))

    def _set_aside(self, folder: Path) -> Path:
        aside = self.path.with_name(self.path.name + _SUFFIX + uuid.uuid4().hex)
        if folder.exists():
            folder.rename(aside)
        return aside

    def _discard(self, folder: Path) -> None:
        # Renamed first, so that tasks which are still running cannot add to it.
        shutil.rmtree(self._set_aside(folder), ignore_errors=True)


def is_store_or_empty(path: Path) -> bool:
    return read_attributes(path) is not None or (path.is_dir() and not any(path.iterdir()))


def unfinished_beside(path: Path) -> list[Path]:
    pattern = re.compile(re.escape(path.name + _SUFFIX) + "[0-9a-f]{32}")
    siblings = path.parent.iterdir() if path.parent.is_dir() else ()
    return [sibling for sibling in siblings if pattern.fullmatch(sibling.name)]


def is_unfinished(path: Path) -> bool:
    return _SUFFIX in path.name


def _foreign_entries(store: Path, header: Header) -> Iterator[Path]:
    arrays = {array.path for array in header.arrays(store)}
    groups = {store / INDEX_GROUP, store / INDEX_GROUP / "zarr.json", store / "zarr.json"}
    for entry in store.rglob("*"):
        if entry not in arrays | groups and not (entry.parent in arrays and _ARRAY_FILE.fullmatch(entry.name)):
            yield entry.relative_to(store)

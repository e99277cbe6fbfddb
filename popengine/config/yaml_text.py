"""YAML as plain data, without the two surprises that matter here: 1e10 as text, and a repeated key."""

import re
from pathlib import Path
from typing import Any

import yaml

from popengine.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # once aliases are expanded


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def read_yaml(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no config file at {path}.")
    with path.open("rb") as file:
        return parse_yaml(file.read(MAX_BYTES + 1), name=path.name)


def parse_yaml(text: str | bytes, *, name: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        _check_size(text, name)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name} is not valid YAML{line}: {error.problem}.") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{name} is not valid YAML in UTF-8: {str(error).splitlines()[0]}.") from None


def _check_size(text: str | bytes, name: str) -> None:
    """From the stream of events, before anything is built."""
    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += 1
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            raise InputError(f"{name} is over the limit of {MAX_DEPTH} levels of nesting, or of {MAX_VALUES:,} values.")

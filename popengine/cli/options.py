"""Options that several commands share. They are the config's keys, and are checked as the config's are."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def option(help: str, metavar: str = "YAML") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Text = str | None
Store = Annotated[Path, Argument(help="A catalogue.")]
NewStore = Annotated[Path, Argument(help="Where to store the result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a catalogue that was made another way.")]
Seed = Annotated[int, Option(help="Decides all that is random.")]
ChunkRows = Annotated[int | None, option("Rows in each chunk.  [default: 1048576]", "N")]
Format = Annotated[Text, option("As subfind, rockstar or csv. By default it is told from the first file.", "NAME")]
Columns = Annotated[Text, option("Our names to the file's: '{mass: Mt, position: [px, py, pz]}'.")]
Units = Annotated[Text, option("The file's units: '{mass: 1e10 Msun/h, position: ckpc/h}'.")]
Cosmology = Annotated[Text, option("'{h: 0.6777, omega_m: 0.307}', or a name such as Planck15.")]
Provenance = Annotated[Text, option("What the numbers mean: '{finder: SUBFIND, physics: dmo}'.")]
Redshift = Annotated[float | None, option("If the files do not say.", "Z")]
Partial = Annotated[bool, Option("--partial", help="Accept a source that lacks some of the box.")]
Where = Annotated[Text, option("Half-open ranges: '{mass: [1e10 Msun, null]}'.")]
Output = Annotated[Path | None, option("An ECSV file for the table. By default it is printed.", "FILE")]


def parsed(**options: Text) -> dict[str, Any]:
    from popengine.config.yaml_text import parse_yaml

    return {name: parse_yaml(text, name=f"--{name}") for name, text in options.items() if text is not None}


def items(texts: list[str] | None) -> list[str] | None:
    """From an option that is repeated, or that lists its values with commas."""
    return texts and [item.strip() for text in texts for item in text.strip("[] ").split(",")]


def edges(text: str) -> Any:
    return parsed(edges=text)["edges"] if ":" in text else items([text])


def settings_of(section: str, **options: Any) -> Any:
    """The config's section of that name, from the options that were given."""
    from popengine.config import cluster, data, reionization, run, sections, statistics

    kind = (vars(cluster) | vars(data) | vars(reionization) | vars(statistics) | vars(run))[section]
    return sections.validated(kind, {key: value for key, value in options.items() if value is not None})

"""What a catalogue or a model is, as lines for a person."""

from popengine.catalogue.reading import Catalogue
from popengine.models.model import Model
from popengine.selection import describe
from popengine.simulation import Record

Lines = dict[str, str]


def catalogue_summary(catalogue: Catalogue) -> Lines:
    header, provenance = catalogue.header, catalogue.provenance
    lines = {
        "catalogue": f"{catalogue.path}" + " (SYNTHETIC data)" * provenance.synthetic,
        "rows": f"{len(catalogue):,} in {header.chunk_count:,} chunk" + "s" * (header.chunk_count != 1),
        "box": f"{catalogue.box_size:.7g} comoving Mpc" + ", PARTIAL: no statistics" * catalogue.partial,
        "redshift": "unknown" if catalogue.redshift is None else f"{catalogue.redshift:g}",
        "cosmology": _known(catalogue.cosmology, list(type(catalogue.cosmology).model_fields)) or "unknown",
        "origin": _known(provenance, ["finder", "mass_definition", "physics", "stellar_aperture", "particle_mass"]),
        "cut": describe(provenance.cut) if provenance.cut else "",
        "parent": str(catalogue.parent.path) if catalogue.parent else "",
        "mode": header.galaxies.mode if header.galaxies else "",
        "haloes": counts_in_words(catalogue),
        "columns": ", ".join(f"{name} [{unit}]" if unit else name for name, unit in catalogue.units.items()),
        "format": f"version {header.popengine_format}, fingerprint {catalogue.fingerprint}",
    }
    return {label: text for label, text in lines.items() if text}


def counts_in_words(galaxies: Catalogue) -> str:
    words = {
        "galaxies": "with a galaxy",
        "outside_selection": "outside the selection",
        "feature_missing": "lack a feature",
    }
    return ", ".join(f"{galaxies.counts[key]:,} {text}" for key, text in words.items() if key in galaxies.counts)


def model_summary(model: Model) -> Lines:
    training = model.description.training
    lines = {
        "model": model.kind + " (trained on SYNTHETIC data)" * model.synthetic,
        "features": ", ".join(model.features),
        "selection": describe(model.where),
        "modes": ", ".join(model.modes),
        "params": ", ".join(f"{name} = {value}" for name, value in training.params.items()),
        "rows": ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in training.rows.items()),
    }
    for target in model.description.targets:
        scores = model.scores.get(target.name, {})
        found = ", ".join(f"{name} {score:.3f}" for name, score in scores.items() if score is not None)
        lines[f"target {target.name}"] = f"held out: {found}" + " dex" * bool(target.floor)
    if any(simulation.provenance.physics == "hydro" for simulation in training.simulations):
        lines["note"] = "The features are a hydro run's own, so the scores are better than DMO features would give."
    return lines


def _known(record: Record, names: list[str]) -> str:
    return ", ".join(f"{name} = {value}" for name in names if (value := getattr(record, name)) is not None)

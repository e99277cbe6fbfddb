"""What a catalogue or a model is, as lines for a person."""

from popengine.catalogue.header import Ingested
from popengine.catalogue.reading import Catalogue
from popengine.columns import PAPER_FEATURES
from popengine.environment.prescription import APPROXIMATE
from popengine.errors import listed
from popengine.models.model import Model
from popengine.selection import describe
from popengine.simulation import Record

Lines = dict[str, str]


def catalogue_summary(catalogue: Catalogue) -> Lines:
    header, provenance = catalogue.header, catalogue.provenance
    offsets = header.galaxies.offsets if header.galaxies else {}
    lines = {
        "catalogue": f"{catalogue.path}" + " (SYNTHETIC data)" * provenance.synthetic,
        "rows": f"{len(catalogue):,} in {header.chunk_count:,} chunk" + "s" * (header.chunk_count != 1),
        "box": f"{catalogue.box_size:.7g} comoving Mpc"
        + ", PARTIAL: no statistics" * catalogue.partial
        + ", a zoom" * header.zoom,
        "redshift": "unknown" if catalogue.redshift is None else f"{catalogue.redshift:g}",
        "cosmology": _known(catalogue.cosmology, list(type(catalogue.cosmology).model_fields)) or "unknown",
        "origin": _known(
            provenance, ["finder", "mass_definition", "physics", "stellar_aperture", "particle_mass", "tidal_force"]
        ),
        "APPROXIMATE": APPROXIMATE * bool(provenance.reionization),
        "subhaloes": "NONE: statistics need where={is_satellite: false}" * (provenance.subhalos is False),
        "cut": describe(provenance.cut) if provenance.cut else "",
        "parent": str(catalogue.parent.path) if catalogue.parent else "",
        "mode": header.galaxies.mode if header.galaxies else "",
        "haloes": counts_in_words(catalogue),
        "complete": f"from a stellar mass of {provenance.complete_above:.3g} Msun" if provenance.complete_above else "",
        "offsets": ", ".join(f"{name} {offset['dex']:+.3f} dex" for name, offset in offsets.items()),
        **(_ingested(header.ingested) if header.ingested and not catalogue.parent else {}),
        "absent": ", ".join(name for name in PAPER_FEATURES if provenance.finder and name not in catalogue.columns),
        "columns": ", ".join(f"{name} [{unit}]" if unit else name for name, unit in catalogue.units.items()),
        "format": f"version {header.popengine_format}, fingerprint {catalogue.fingerprint}",
    }
    return {label: text for label, text in lines.items() if text}


def _ingested(account: Ingested) -> Lines:
    files = f" in {account.files:,} file" + "s" * (account.files > 1) if account.files else ""
    missing = ", ".join(f"{name} in {count:,}" for name, count in account.missing.items())
    return {
        "source": f"{account.format}, {account.read:,} rows{files}",
        "read as": "; ".join(f"{name}: {origin}" for name, origin in account.origins.items()),
        "dropped": ", ".join(f"{count:,} {reason}" for reason, count in account.dropped.items()),
        "missing": missing and f"{missing}. A model that needs a missing value skips that halo, and counts it.",
        "flags": ", ".join(f"{name} in {count:,}" for name, count in account.flagged.items()),
        "note": " ".join(account.notes),
    }


def counts_in_words(galaxies: Catalogue) -> str:
    words = {
        "galaxies": "with a baryon fraction"
        if galaxies.provenance.galaxy_marker == "baryon_fraction"
        else "with a galaxy",
        "extrapolated": "of them extrapolated",
        "outside_selection": "outside the selection",
        "unresolved": "of too few particles",
        "feature_missing": "lack a feature",
    }
    counts = galaxies.counts
    return ", ".join(f"{counts[key]:,} {text}" for key, text in words.items() if counts.get(key))


def model_facts(model: Model) -> Lines:
    training = model.description.training
    lines = {
        "model": model.kind + " (trained on SYNTHETIC data)" * model.synthetic,
        "features": ", ".join(model.features),
        "selection": describe(model.where),
        "simulations": listed(model.simulations),
        "modes": ", ".join(model.modes),
        "params": ", ".join(f"{name} = {value}" for name, value in training.params.items()),
        "rows": ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in training.rows.items()),
    }
    if any(simulation.provenance.physics == "hydro" for simulation in model.simulations.values()):
        lines["note"] = "The features are a hydro run's own, so the scores are better than DMO features would give."
    return lines


def model_summary(model: Model) -> Lines:
    lines, baselines = model_facts(model), model.evaluation.baselines if model.evaluation else {}
    for target, scores in model.scores.items():
        others = {f"pearson of isotonic in {name}": found[target]["pearson"] for name, found in baselines.items()}
        known = {name: score for name, score in (scores | others).items() if score is not None}
        lines[f"{target}, held out"] = ", ".join(f"{name} {score:.3f}" for name, score in known.items())
    return lines


def _known(record: Record, names: list[str]) -> str:
    return ", ".join(
        f"{name} = {value:.7g}" if isinstance(value, float) else f"{name} = {value}"
        for name in names
        if (value := getattr(record, name)) is not None
    )

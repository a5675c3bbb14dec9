"""A model's summary, for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastlinear.base.wording import counted, listed
from fastlinear.cli.terminal import show_fields, show_table


def show_summary(summary: Mapping[str, Any], most_columns: int | None = None, **more: object) -> None:
    columns = summary.get("columns", [])
    lines = [(column["name"], column["kind"], column["missing"]) for column in columns]
    if most_columns is not None and len(lines) > most_columns:
        lines[most_columns:] = [(f"and {len(lines) - most_columns:,} more", "see fastlinear inspect", "")]
    show_table(("Column", "Kind", "Missing"), lines)
    show_fields(_task(summary) | _fit(summary) | more, after_blank=bool(lines))


def _task(summary: Mapping[str, Any]) -> dict[str, object]:
    classes = summary["classes"]
    if classes is None:
        task = "regression"
    elif len(classes) == 2:
        task = f"two classes, {classes[1]} (positive) and {classes[0]}"
    else:
        task = f"{len(classes):,} classes, {listed(classes)}"
    roles = {role.title(): summary[role] for role in ("weight", "offset", "exposure") if summary.get(role)}
    unused = summary["features"] - summary["nonzero"]
    size = f"{counted(summary['rows'], 'row')}, {counted(summary['features'], 'feature')}"
    return {
        "Target": f"{summary.get('target', summary['input'] + ' label')}: {task}",
        **roles,
        "Data": size + f" ({summary['nonzero']:,} in use)" * bool(unused),
    }


def _fit(summary: Mapping[str, Any]) -> dict[str, object]:
    settings = summary["settings"]
    numbers = summary["loss_parameters"] | {
        name: settings[name] for name in ("l2", "l1") if settings.get(name)
    }
    loss = ", ".join([summary["loss"], *(f"{name} {value:.4g}" for name, value in numbers.items())])
    fields: dict[str, object] = {"Loss": loss}
    if cv := summary["cv"]:
        fields["Cross-validated"] = (
            f"held-out loss {min(cv['loss']):.4g}, the best of {len(cv['loss'])} penalties"
        )
    if proof := summary["certificate"]:
        verdict = "certified" if proof["converged"] else "NOT certified"
        fields["Certificate"] = (
            f"{verdict}: relative gap {proof['relative_gap']:.2g}, tolerance {settings['tol']:g}"
        )
        fields["Objective"] = f"dual {proof['dual']:.10g} <= optimum <= primal {proof['primal']:.10g}"
    if held_out := summary["held_out"]:
        metrics = (
            f"{name} {value:.4g}" for name, value in held_out.items() if name != "rows" and value is not None
        )
        fields["Held out"] = f"{counted(held_out['rows'], 'row')}: {', '.join(metrics)}"
    return fields


def show_coefficients(summary: Mapping[str, Any], largest: Sequence[Mapping[str, Any]]) -> None:
    """List the intercept and these coefficients. `Scaled` makes numbers in different units comparable."""
    by_class = len(summary["intercept"]) > 1
    intercepts = [
        {"class": label, "feature": "(intercept)", "coefficient": value, "scaled": ""}
        for label, value in zip(summary["classes"] if by_class else [None], summary["intercept"], strict=True)
    ]
    names = [*["class"] * by_class, "feature", "coefficient", *["scaled"] * (summary["input"] == "table")]
    rows = [*largest, *intercepts[: max(1, len(largest))]]
    show_table(list(map(str.title, names)), [[row[name] for name in names] for row in rows], after_blank=True)

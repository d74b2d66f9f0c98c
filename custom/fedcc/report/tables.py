"""A finished run's results as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedcc.report.terminal import printable

SCORE_COLUMNS = {"map50": "mAP50", "map50_95": "mAP50-95", "precision": "precision", "recall": "recall", "f1": "F1"}
PLANE_COLUMNS = {"weighted_f1": "weighted F1", "macro_f1": "macro F1", "accuracy": "accuracy"}
PLANE_CLASS_COLUMNS = {"precision": "precision", "recall": "recall", "f1": "F1"}
WITHHELD_NOTE = (
    "A site withholds the scores of a class that only one of its patients has, and the pooled ones lack them."
)
SIZE = "{0[patients]} / {0[frames]}"
STATISTICS_ROWS = {
    "total": ("patients / frames", SIZE),
    "train": ("  train", SIZE),
    "val": ("  val", SIZE),
    "test": ("  test", SIZE),
    "positive_share": ("positive share", "{0:.2f}"),
    "intensity": ("intensity", "{0[mean]:.1f} ± {0[sd]:.1f}"),
    "intensity_std": ("intensity std", "{0[mean]:.1f} ± {0[sd]:.1f}"),
    "width_px": ("width, px", "{0[mean]:.0f} ± {0[sd]:.0f}"),
    "height_px": ("height, px", "{0[mean]:.0f} ± {0[sd]:.0f}"),
    "box_area": ("box area", "{0[mean]:.3f} ± {0[sd]:.3f}"),
    "box_aspect": ("box aspect", "{0[mean]:.2f} ± {0[sd]:.2f}"),
    "box_centre_y": ("box centre height", "{0[mean]:.2f} ± {0[sd]:.2f}"),
}


def score_columns(task: str) -> Mapping[str, str]:
    """Each score's title. The first is the headline."""
    return PLANE_COLUMNS if task == "planes" else SCORE_COLUMNS


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)] for row in rows)
    return "\n".join("  ".join(cells) for cells in lines)


def _score_rows(scores: Sequence[tuple[str, Mapping[str, Any]]], columns: Mapping[str, str]) -> list[list[str]]:
    rows = [["", *columns.values()]]
    for name, values in scores:
        absent = "withheld" if len(values.get("withheld", ())) == len(values.get("classes", [None])) else "-"
        rows.append([name, *(_figure(values[key], absent) for key in columns)])
    return rows


def _figure(value: float | None, absent: str = "-") -> str:
    return absent if value is None else f"{value:.3f}"


def build_class_rows(
    scores: Mapping[str, Any], thresholds: Mapping[str, float] | None, sites: Mapping[str, Mapping[str, Any]]
) -> list[list[str]]:
    """A row for each class: its `scores`, its threshold, and its headline score in each of the score sets `sites`."""
    columns = SCORE_COLUMNS if thresholds else PLANE_CLASS_COLUMNS
    headline = "map50" if thresholds else "f1"

    def format_score(score_set: Mapping[str, Any], name: str, key: str) -> str:
        if name in score_set.get("unlabelled_classes", ()):
            return "unlabelled"
        return _figure(score_set["classes"][name][key], "withheld" if name in score_set["withheld"] else "-")

    site_titles = [f"{site} {columns[headline]}" for site in sites]
    rows = [["class", *columns.values(), *(["threshold"] if thresholds else []), *site_titles]]
    for name in scores["classes"]:
        threshold = [_figure(thresholds[name])] if thresholds else []
        by_site = [format_score(own, name, headline) for own in sites.values()]
        rows.append([name, *(format_score(scores, name, key) for key in columns), *threshold, *by_site])
    return rows


def build_run_class_rows(metrics: Mapping[str, Any]) -> list[list[str]]:
    """Empty for a run of a release before 0.4, which has no scores by class."""
    test = metrics["test"]
    if "classes" not in test["pooled"]:
        return []
    sites = {site: {**metrics["sites"].get(site, {}), **scores} for site, scores in test["sites"].items()}
    return build_class_rows(test["pooled"], test.get("thresholds"), sites if len(sites) > 1 else {})


def has_withheld_scores(metrics: Mapping[str, Any]) -> bool:
    return any(
        set(scores.get("withheld", ())) - set(metrics["sites"].get(site, {}).get("unlabelled_classes", ()))
        for site, scores in metrics["test"]["sites"].items()
    )


def build_box_confusion_rows(figures: Mapping[str, Any]) -> list[list[str]]:
    rows = zip([*figures["classes"], "no label"], figures["box_confusion"], strict=True)
    return [["true \\ predicted", *figures["classes"], "missed"], *([name, *map(str, counts)] for name, counts in rows)]


def _confusion(classes: Sequence[str], planes: Mapping[str, Any]) -> str:
    rows = zip(classes, planes["confusion"], planes["class_f1"], strict=True)
    body = [[name, *map(str, counts or ["withheld"] * len(classes)), _figure(f1)] for name, counts, f1 in rows]
    return text_table([["true \\ predicted", *classes, "F1"], *body])


def interval_table(site: str, figures: Mapping[str, Any]) -> str:
    """What `fedcc evaluate` prints."""
    planes = "confusion" in figures
    columns = PLANE_COLUMNS if planes else SCORE_COLUMNS
    rows = _score_rows([(site, figures)], columns)
    if intervals := figures["intervals"]:
        rows.append(["95% interval", *("{:.2f}-{:.2f}".format(*intervals[key]) for key in columns)])
    lines = [
        "The {split} split, {frames} frames of {patients} patients:".format(**figures),
        text_table(rows),
        text_table(build_class_rows(figures, figures.get("thresholds"), {})),
        _confusion(figures["classes"], figures) if planes else text_table(build_box_confusion_rows(figures)),
        source_line(figures["phantom"]),
    ]
    if not figures["has_training_record"]:
        lines.append("This machine has no record of the model's training patients, so it cannot rule out these.")
    return "\n".join(lines)


def source_line(phantom: bool) -> str:
    return f"These figures come from {'PHANTOM frames: they say nothing about patients' if phantom else 'real frames'}."


def _scores(metrics: Mapping[str, Any]) -> list[str]:
    test, settings = metrics["test"], metrics["settings"]
    rows = [*test["sites"].items(), ("mean", test["mean"]), ("pooled", test["pooled"])]
    table = text_table(_score_rows(rows, score_columns(settings["task"])))
    title = f"Test scores of round {metrics['best_round']}, the best on validation"
    if probe := metrics.get("probe"):
        title += (
            f", with {probe['blocks']} blocks, rate {probe['rate'] or settings['learning_rate']:g} and {probe['loss']}"
        )
    lines = [f"{title}:", table]
    if class_rows := build_run_class_rows(metrics):
        lines += ["By class, on all sites' frames:", text_table(class_rows)]
    if "planes" in metrics:
        lines.append(_confusion(settings["classes"], metrics["planes"]["pooled"]))
    return lines + [WITHHELD_NOTE] * has_withheld_scores(metrics)


def statistics_rows(metrics: Mapping[str, Any]) -> list[list[str]]:
    sites = metrics["statistics"]
    rows = [["", *sites]]
    for key, (label, form) in STATISTICS_ROWS.items():
        rows.append([label, *("withheld" if site[key] is None else form.format(site[key]) for site in sites.values())])
    return rows


def distance_rows(metrics: Mapping[str, Any]) -> list[list[str]]:
    return [[" to ".join(pair["sites"]), f"{pair['grey_levels']:.1f}"] for pair in metrics["wasserstein"]]


def _statistics(metrics: Mapping[str, Any]) -> list[str]:
    lines = [text_table(statistics_rows(metrics))]
    if pairs := distance_rows(metrics):
        lines += ["Wasserstein distances of intensity, in grey levels:", text_table(pairs)]
    return lines


def results_table(metrics: Mapping[str, Any]) -> str:
    lines = _statistics(metrics) if "statistics" in metrics else _scores(metrics)
    return printable("\n".join([*lines, source_line(metrics["phantom"])]))

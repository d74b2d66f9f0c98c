"""`report.html`: one offline page, made from `metrics.json` alone, which holds no frame and no patient id."""

from collections.abc import Mapping
from typing import Any

from fedcc.report.chart import Chart, Line, colours_of, ticks
from fedcc.report.pages import render
from fedcc.report.tables import (
    WITHHELD_NOTE,
    build_run_class_rows,
    distance_rows,
    has_withheld_scores,
    score_columns,
    statistics_rows,
)
from fedcc.settings.backbones import BACKBONES
from fedcc.training.metrics import RECALL_POINTS

LATER_KEYS = ("intervals", "test_boxes", "precision_recall", "parameters", "bytes", "versions", "masked")
"""Runs of FedCC 0.1 lack these, and their pages lack the parts that show them."""


def _round_charts(metrics: Mapping[str, Any], colours: Mapping[str, str]) -> list[Chart]:
    rounds, (key, title) = metrics["rounds"], next(iter(score_columns(metrics["settings"]["task"]).items()))
    validated = [(one["round"], one["val"]) for one in rounds if one["val"]]
    lines = []
    for site, colour in colours.items():
        scores = [(round_, val["sites"].get(site, {}).get(key)) for round_, val in validated]
        lines.append(Line(site, [(round_, score) for round_, score in scores if score is not None], colour))
    pooled = [(round_, val["pooled"][key]) for round_, val in validated if val["pooled"][key] is not None]
    loss = Line("loss", [(one["round"], one["loss"]) for one in rounds])
    x_ticks, chosen = ticks(len(rounds), whole=True), (metrics["best_round"], "chosen")
    return [
        Chart("Validation score", "Round", title, x_ticks, ticks(1), [*lines, Line("Pooled", pooled)], chosen),
        Chart("Training error", "Round", "Loss", x_ticks, ticks(max(y for _, y in loss.points)), [loss]),
    ]


def _precision_recall(curves: Mapping[str, Any], colours: Mapping[str, str]) -> Chart:
    def points(precision: list[float]) -> list[tuple[float, float]]:
        return [(recall, value) for recall, value in zip(RECALL_POINTS, precision, strict=False) if value]

    lines = [Line(site, points(precision), colours[site]) for site, precision in curves["sites"].items()]
    lines.append(Line("Pooled", points(curves["pooled"])))
    return Chart("Precision against recall, on the test frames", "Recall", "Precision", ticks(1), ticks(1), lines)


def run_page(metrics: Mapping[str, Any]) -> str:
    if "statistics" in metrics:
        tables = {"rows": statistics_rows(metrics), "distances": distance_rows(metrics)}
        return render("statistics_page.html", phantom=metrics["phantom"], **tables)
    values: dict[str, Any] = {**dict.fromkeys((*LATER_KEYS, "test", "model")), "rounds": [], **metrics}
    test = values["test"]  # a run that failed its validation has none
    sites = sorted(
        {
            *values["sites"],
            *(test["sites"] if test else ()),
            *(site for one in values["rounds"] for site in one["sites"]),
        }
    )
    colours, curves = colours_of(sites), values["precision_recall"]
    task, record = values["settings"]["task"], BACKBONES[values["settings"]["backbone"]]
    return render(
        "planes_page.html" if task == "planes" else "run_page.html",
        **values,
        site_names=sites,
        columns=score_columns(task),
        class_rows=test and build_run_class_rows(values),
        withheld_note=test and has_withheld_scores(values) and WITHHELD_NOTE,
        licence=record.licence,
        has_blocks=record.family != "cnn",
        whole=record.family == "yolo",
        round_charts=_round_charts(values, colours) if values["rounds"] else [],
        curve_chart=curves and _precision_recall(curves, colours),
    )

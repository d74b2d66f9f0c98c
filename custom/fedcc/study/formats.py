"""A study's table as CSV, LaTeX and text."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from fedcc.report.csv_file import open_csv
from fedcc.report.tables import source_line, text_table
from fedcc.study.results import AVERAGE, Interval, Results, Row, Spread

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "\n": " "},
}


def spread_text(score: Spread | None) -> str:
    return "-" if score is None else f"{score.mean:.3f}" + ("" if score.sd is None else f" ± {score.sd:.3f}")


def interval_text(interval: Interval | None, sign: str = "") -> str:
    return "-" if interval is None else "{} ({} to {})".format(*(f"{value:{sign}.3f}" for value in interval))


def _csv_cells(results: Results, row: Row) -> Iterator[tuple[str, object]]:
    yield from {**row.cell.labels, "seeds": len(row.seeds)}.items()
    for measure, site in results.columns:
        yield from zip(
            (f"{measure} {site}", f"{measure} {site} sd"), row.scores.get((measure, site)) or (None, None), strict=True
        )
    for name, interval in (("pooled", row.pooled), ("minus first row", row.difference)):
        titles = (f"{results.headline} {name}{end}" for end in ("", " low", " high"))
        yield from zip(titles, interval or (None,) * 3, strict=True)
    sizes = {"trainable parameters": row.trainable, "bytes up a round": row.bytes_up}
    yield from ((title, size if row.seeds else None) for title, size in sizes.items())
    yield from {"chosen probe": row.probes, "failure": row.failure}.items()


def write_csv(results: Results, file: Path) -> None:
    rows = [list(_csv_cells(results, row)) for row in results.rows]
    with open_csv(file, [title for title, _ in rows[0]]) as table:
        table.write([round(value, 4) if isinstance(value, float) else value for _, value in row] for row in rows)


def latex_table(results: Results) -> str:
    """It needs the packages booktabs and graphicx. Each column's best is bold."""

    def text(words: str) -> str:
        return words.translate(str.maketrans(_LATEX))

    def figure(row: Row, column: tuple[str, str]) -> str:
        shown = text(spread_text(score := row.scores.get(column)))
        return rf"\textbf{{{shown}}}" if score and score.mean == results.best(column) else shown

    axes, columns = results.axes, results.columns
    groups = [(measure, len(list(group))) for measure, group in groupby(measure for measure, _ in columns)]
    top = [""] * len(axes) + [rf"\multicolumn{{{width}}}{{c}}{{{text(measure)}}}" for measure, width in groups]
    head = [top, [*map(text, axes), *(text(site) for _, site in columns)]]
    body = [[*map(text, row.cell.labels.values()), *(figure(row, one) for one in columns)] for row in results.rows]
    lines = [
        r"% \usepackage{booktabs,graphicx}",
        r"\begin{table*}\centering",
        rf"\caption{{{text(results.title)}. Test scores, as mean and SD over seeds. {source_line(results.phantom)}}}",
        rf"\resizebox{{\textwidth}}{{!}}{{\begin{{tabular}}{{{'l' * len(axes)}{'r' * len(columns)}}}\toprule",
        *(" & ".join(cells) + r" \\" for cells in head),
        r"\midrule",
        *(" & ".join(cells) + r" \\" for cells in body),
        r"\bottomrule\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def summary_text(results: Results) -> str:
    """The first measure alone."""
    sites = [*results.sites, *[AVERAGE] * (len(results.sites) > 1)]
    rows = [[f"Test {results.headline}", "seeds", *sites, "pooled (95%)", "minus the first row"]]
    for row in results.rows:
        scores = (spread_text(row.scores.get((results.headline, site))) for site in sites)
        rows.append(
            [row.cell.name, str(len(row.seeds)), *scores, interval_text(row.pooled), interval_text(row.difference, "+")]
        )
    failures = [f"FAILED: {row.cell.name}: {row.failure}" for row in results.rows if row.failure]
    return "\n".join([text_table(rows), *[source_line(results.phantom)] * bool(results.columns), *failures])

"""Tables 1 and 2 of the background paper, beside those of a survey."""

from skycounts.backgrounds.survey import ALL, Survey
from skycounts.papers.backgrounds.published import OUTLIER_FINDINGS, TABLES
from skycounts.report.background.survey import EVIDENCE_HEADER, percent_cells
from skycounts.report.page import Section, TextTable, number


def paper_tables(survey: Survey, simulated: bool) -> dict[str, TextTable]:
    """By title. Targets in no set stand beside both of the paper's."""
    ours, tables = "simulated" if simulated else "these photons", {}
    for order, (criterion, published) in enumerate(TABLES.items(), 1):
        rows = []
        for (name, first, second), tally in published.items():
            label = f"({first}, {second}), set {name}"
            rows.append((label, "published", 100, *percent_cells(tally)[:-1]))
            for own in (name, ALL):
                if own in survey.members:
                    cells = percent_cells(survey.tally(own, first, second, criterion))[:-1]
                    rows.append(
                        ("" if own == name else "no set", ours, len(survey.members[own]), *cells)
                    )
        header = f"Δ{criterion.upper()}", "Sky", "Targets", *EVIDENCE_HEADER[:-1]
        tables[f"Table {order}: evidence by {criterion.upper()}"] = TextTable(header, rows)
    return tables


def outliers_beside_the_paper(survey: Survey, names: list[str]) -> Section:
    blocks: list[str | TextTable] = []
    for name, finding in zip(names, OUTLIER_FINDINGS, strict=True):
        if result := survey.comparisons.get(name):
            values = ", ".join(f"{number(result.bic(each))} for {each}" for each in result.scores)
            blocks.append(f"{name}. {finding} Here the BIC is {values}.")
        else:
            blocks.append(f"{name}. {finding} Here it failed: {survey.failures[name]}")
    return Section("The paper's two outliers", blocks)


def as_text(title: str, table: TextTable) -> str:
    """For a terminal. The titles of the columns of evidence are shortened."""
    header = ["", "sky", "n", "weak", *("first: 2-6", "6-10", ">10", "second: 2-6", "6-10", ">10")]
    rows = [header, *([str(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
    return "\n".join([title, *lines])

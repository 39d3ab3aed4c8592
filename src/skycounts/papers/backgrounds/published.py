"""What the background paper found in 14 years of real photons."""

from skycounts.backgrounds.survey import Tally
from skycounts.sky.targets import Target

_TABLE_1 = {
    ("A", "E1", "FT"): Tally(17, (25, 24, 24), (3, 2, 5)),
    ("B", "E1", "FT"): Tally(53, (14, 1, 1), (24, 5, 2)),
    ("A", "E2", "FT"): Tally(14, (29, 21, 21), (12, 2, 1)),
    ("B", "E2", "FT"): Tally(37, (15, 1, 1), (38, 6, 2)),
    ("A", "E1", "E2"): Tally(36, (28, 8, 3), (18, 1, 6)),
    ("B", "E1", "E2"): Tally(58, (22, 2, 2), (14, 2, 0)),
}
_TABLE_2 = {
    ("A", "E1", "FT"): Tally(28, (27, 22, 10), (4, 3, 6)),
    ("A", "E2", "FT"): Tally(26, (27, 21, 6), (11, 8, 1)),
}
# By criterion, and then by set and pair.
TABLES = {"bic": _TABLE_1, "aic": _TABLE_2}

OUTLIERS = Target("No62", 194.443686, -7.014264), Target("No96", 57.206536, 26.492809)
OUTLIER_FINDINGS = (
    "The paper's largest outlier, 1.289 deg from the blazar 3C 279. FT's BIC was more than 25 "
    "below E1's.",
    "The paper's second outlier, beside a patch of diffuse emission. Its BIC was 115.72 for E1, "
    "80.31 for E2 and 76.52 for FT.",
)

"""The quality record of one class. Readers of a run import it without scikit-learn."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassQuality:
    """The quality of the synthetic rows of one class.

    Attributes
    ----------
    label : int
        The class index.
    row_count : int
        The number of synthetic rows of the class.
    measures : dict
        The measures of `docs/statistics.md` by column name. A measure is None if there are too few rows.
    """

    label: int
    row_count: int
    measures: dict[str, float | None]

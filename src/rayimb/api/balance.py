"""Add synthetic rows to a table. Only a large table uses Ray."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow.dataset

from rayimb.api.balance_runner import run_balance
from rayimb.api.parameter_types import MethodLike
from rayimb.api.run import Run
from rayimb.config.parsers import ConfigSource, StrPath


def balance(
    data: Any,
    *,
    target: str | None = None,
    out: StrPath | None = None,
    overwrite: bool | None = None,
    method: MethodLike | None = None,
    from_run: StrPath | Run | None = None,
    sampling_strategy: float | str | Mapping[Any, int] | None = None,
    metric: str | None = None,
    seed: int | None = None,
    params: Mapping[str, Any] | None = None,
    device: str | None = None,
    config: ConfigSource = None,
    quiet: bool = False,
    group: str | None = None,
    time_column: str | None = None,
    weight_column: str | None = None,
    random_split: bool | None = None,
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    numeric: str | Sequence[str] | None = None,
    constraints: str | Sequence[str] | None = None,
    no_header: bool | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame | pyarrow.dataset.Dataset:
    """Add synthetic rows to the smaller classes of `data`.

    A parameter that is None takes its value from `config`, then from `from_run`, then from its default.

    Parameters
    ----------
    data : path, URI, DataFrame, Arrow table, NumPy array or Ray Dataset
        The training rows. Synthetic rows from an earlier `balance` are left out.
    target : str
        The column of class labels.
    out : path, optional
        A CSV, TSV, Parquet or xlsx file to write the result to. A path without a suffix becomes a
        directory of Parquet files, and a large table is then never held in memory.
    overwrite : bool, default False
        Whether `out` may be an existing file that `balance` did not write. The input is never replaced.
    method : str, Method or imbalanced-learn sampler, default "ctgan"
        A method that adds rows and removes none. With `from_run`, it is only accepted as the object of the
        run's custom method, which a run directory does not store.
    from_run : path or Run, optional
        A complete run. Its recommended method is used, with its read options. If that method does not
        only add rows, the best trial of a search is used instead.
    sampling_strategy : float, dict or "auto", optional
        The ratio of every smaller class to the majority class, or the final row count by class label. "auto"
        makes all classes equal. It is the default, except for "distill" and a sampler with another strategy.
    metric : str, default that of `from_run`, or "f1_macro"
        What the labels of "distill" optimize. Other methods ignore it.
    seed : int, default 0
        The random seed.
    params : dict, optional
        The method's hyperparameters, either directly or under the method's name.
    device : {"cpu", "cuda", "cuda:N", "auto"}, default "cpu"
        The device on which a network trains.
    config : path or dict, optional
        Settings in YAML or JSON. The other parameters override them.
    quiet : bool, default False
        Whether to suppress progress and notes on standard error.
    group : str, optional
        A column of group identifiers. Synthetic rows get new ones.
    time_column : str, optional
        A column of dates or numbers that orders the rows. It is generated like any other column.
    weight_column : str, optional
        A column of sample weights. A synthetic row gets that of a real row of its class.
    random_split : bool, default False
        Whether the rows are independent. Otherwise a column that identifies repeated entities is detected
        and treated as `group`.
    drop, categorical, numeric : str or sequence of str, optional
        Columns to exclude from training, to read as categories, and to read as numbers.
    constraints : str or sequence of str, optional
        Rules such as "start <= end" that every synthetic row must meet, beside those that are detected.
    no_header : bool, default False
        Whether the first line is data. The columns are then named column_1, column_2, ...
    sep : str, optional
        The field separator. By default it is detected.
    decimal : {".", ","}, optional
        The decimal mark. By default it is detected.
    date_order : {"dmy", "mdy"}, optional
        How to read a date such as 03/04/2020.
    encoding : str, optional
        The text encoding, if it is not UTF-8.
    sheet : str, optional
        The sheet of a workbook.

    Returns
    -------
    DataFrame or pyarrow.dataset.Dataset
        The unchanged real rows, then the synthetic rows. The last column is True for the synthetic rows.
        For a large table that is written as a directory, it is the Arrow dataset of that directory.

    Raises
    ------
    InputError
        If the data or a setting is invalid, or if the method adds no rows or removes real rows.

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [31, 58, 44, 27, 63], "ill": [0, 0, 0, 1, 1]})
    >>> balance(frame, target="ill", method="smote", quiet=True)["synthetic"].tolist()
    [False, False, False, False, False, True]
    """
    options = {
        name: value for name, value in locals().items() if name not in ("data", "out", "config", "quiet")
    }
    result = run_balance(data, out, config, options, quiet=quiet)
    if out is not None and result.synthetic is None:
        return pyarrow.dataset.dataset(Path(out).expanduser())
    return result.to_frame()

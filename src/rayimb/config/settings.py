"""The settings of a run. Flags, config files and Python parameters share these names.

Parts appear here by name only. `rayimb.study.parts` resolves the names and validates `params` and `space`.
"""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rayimb.config.base import CommaSeparated, Names
from rayimb.config.defaults import (
    DEFAULT_COMPARE_CLASSIFIERS,
    DEFAULT_COMPARE_METHODS,
    DEFAULT_FOLD_COUNT,
    DEFAULT_METRIC,
    DEFAULT_REPEAT_COUNT,
    DEFAULT_SEARCH,
    DEFAULT_SEED,
    DEFAULT_TRIAL_COUNT,
    DEFAULT_TUNE_CLASSIFIERS,
    DEFAULT_TUNE_METHODS,
)
from rayimb.config.limits import check_limit
from rayimb.config.parsers import Duration, SamplingStrategy, parse_split_fractions
from rayimb.config.read_options import ReadOptions
from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.config.space_parser import convert_space_to_json
from rayimb.errors import format_option

type RunKind = Literal["tune", "compare"]

# The fraction of rows that `tune` holds out for the final test.
HOLDOUT_FRACTION = 0.2
# The methods that every search evaluates next to its best trial.
REFERENCE_METHODS = ("none", "class-weight", "threshold", "smote")
# The value of `test_data` for a table that was passed in memory.
IN_MEMORY_SOURCE = "<memory>"
# The method that generates the majority-class rows of `top_up`.
PADDING_METHOD = "ctgan-paper"

_PUBLIC_QUERY_PARAMETERS = ("endpoint_override", "scheme", "region")


class Settings(ReadOptions):
    """The settings that `tune` and `compare` share."""

    kind: ClassVar[RunKind]

    methods: Names = ()
    classifiers: Names = DEFAULT_COMPARE_CLASSIFIERS
    metric: str = DEFAULT_METRIC
    positive: str | None = None
    test_data: str | None = None
    cv: str | None = None
    folds: int = Field(DEFAULT_FOLD_COUNT, ge=2, le=1000)
    repeats: int = Field(DEFAULT_REPEAT_COUNT, ge=1, le=1000)
    ratios: Annotated[tuple[Annotated[float, Field(ge=1)], ...], CommaSeparated] = ()
    top_up: bool = False
    top_features: int | None = Field(None, ge=1)
    protocol: Literal["honest", "paper"] = "honest"
    sampling_strategy: SamplingStrategy = None
    params: dict[str, dict[str, Any]] = Field(default_factory=dict)
    seed: int = Field(DEFAULT_SEED, ge=0, lt=2**32)
    gpus_per_trial: float | None = Field(None, ge=0, le=1)
    address: str | None = None
    storage: str | None = None
    cpus: int | None = Field(None, ge=1, le=4096)
    trial_timeout: Duration = None

    @field_validator("methods", "classifiers", "ratios")
    @classmethod
    def _drop_duplicates(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(values))

    @field_validator("positive", "storage", mode="before")
    @classmethod
    def _convert_to_string(cls, value: Any) -> str | None:
        return None if value is None else str(value)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not self.methods or not self.classifiers:
            raise ValueError(
                f"{format_option('methods')} and {format_option('classifiers')} each need at least one entry."
            )
        if self.top_up and not self.ratios:
            raise ValueError(
                f"{format_option('top_up')} pads the majority class after subsampling, "
                f"so it requires {format_option('ratios')}."
            )
        if self.test_data and (self.ratios or self.protocol == "paper"):
            option = format_option("ratios") if self.ratios else format_option("protocol", "paper")
            raise ValueError(
                f"{option} would change the rows of {format_option('test_data')}. Omit one of them."
            )
        return self

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})

    @property
    def search_count(self) -> int:
        """The number of searches. Nested cross-validation has one per outer fold and one on all rows."""
        return 0

    def get_method_params(self, method_name: str) -> ParamValues:
        """Return the hyperparameters and the sampling strategy of `method_name` outside a search."""
        return {SAMPLING_STRATEGY: self.sampling_strategy} | self.params.get(method_name, {})


class CompareSettings(Settings):
    """The settings of `compare`."""

    kind = "compare"

    methods: Names = DEFAULT_COMPARE_METHODS
    split: Annotated[tuple[float, ...] | None, BeforeValidator(parse_split_fractions)] = None
    quality: bool = True

    @model_validator(mode="after")
    def _validate_splitter(self) -> Self:
        _check_exclusive(self, "test_data", "cv", "split")
        if self.test_data and self.repeats > 1:
            raise ValueError(
                f"{format_option('test_data')} is one fixed test set, so {format_option('repeats')} would "
                "score the same rows again. Omit one of them."
            )
        return self


class TuneSettings(Settings):
    """The settings of `tune`."""

    kind = "tune"

    methods: Names = DEFAULT_TUNE_METHODS
    classifiers: Names = DEFAULT_TUNE_CLASSIFIERS
    trials: int | None = Field(None, ge=1)
    time_budget: Duration = None
    search: Literal["tpe", "random", "grid"] = DEFAULT_SEARCH
    outer_folds: int | None = Field(None, ge=2, le=100)
    holdout: bool | None = None
    tune_classifiers: bool = False
    search_all_rows: bool = False
    space: Annotated[dict[str, Any], BeforeValidator(convert_space_to_json)] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _apply_default_trial_count(cls, values: dict[str, Any]) -> dict[str, Any]:
        is_unbounded = values.get("trials") is None and values.get("time_budget") is None
        return values | {"trials": DEFAULT_TRIAL_COUNT} if is_unbounded else values

    @model_validator(mode="after")
    def _validate_search(self) -> Self:
        check_limit("trials", self.trials or 0, f"Reduce {format_option('trials')}.")
        if self.protocol != "honest":
            raise ValueError(
                f"A search with {format_option('protocol', self.protocol)} would optimize the data leakage. "
                "Use that protocol with compare."
            )
        if len(self.ratios) > 1:
            raise ValueError(
                f"A search runs at one imbalance ratio. Pass one value in {format_option('ratios')}, "
                "or use compare."
            )
        _check_exclusive(self, "outer_folds", "cv")
        _check_exclusive(self, "outer_folds", "test_data")
        _check_exclusive(self, "outer_folds", "holdout")
        if self.holdout is False and (self.outer_folds or self.cv or self.test_data):
            options = ", ".join(map(format_option, ("outer_folds", "cv", "test_data")))
            raise ValueError(f"holdout=False tests on the search folds. Omit it or {options}.")
        return self

    @property
    def search_count(self) -> int:
        return self.outer_folds + 1 if self.outer_folds else 1


SETTINGS_CLASSES: dict[str, type[Settings]] = {"tune": TuneSettings, "compare": CompareSettings}


def _check_exclusive(settings: Settings, *names: str) -> None:
    """Raise a `ValueError` if more than one of the settings `names`, which define the test rows, is set."""
    options = [format_option(name) for name in names if getattr(settings, name)]
    if len(options) > 1:
        raise ValueError(f"{options[0]} and {options[1]} both define the test rows. Use one of them.")


def redact_credentials(location: str) -> str:
    """Remove the password and any query parameter that may be a credential from the URI `location`."""
    if "://" not in location:
        return location
    base_uri, _, query = re.sub(r"(?<=://)[^?]*:[^?]*@", "", location).partition("?")
    parameters = [item for item in query.split("&") if item.split("=")[0] in _PUBLIC_QUERY_PARAMETERS]
    return f"{base_uri}?{'&'.join(parameters)}" if parameters else base_uri

"""Upgrades of manifests that earlier releases stored. The tables here describe those releases."""

from collections.abc import Callable

from rayimb.storage.key_map import JsonObject

_FORMAT_1_BASELINE = {"baseline": True, "adds_rows": False}
_FORMAT_1_GAN = {"uses_gpu": True, "serializable": True}
_FORMAT_1_METHOD_TRAITS: dict[str, JsonObject] = {
    "none": _FORMAT_1_BASELINE | {"control": True, "cost_rank": 0},
    "class-weight": _FORMAT_1_BASELINE | {"cost_rank": 1},
    "threshold": _FORMAT_1_BASELINE | {"cost_rank": 2},
    "ros": {"cost_rank": 3},
    "smote": {"cost_rank": 4},
    "borderline-smote": {"cost_rank": 5},
    "adasyn": {"cost_rank": 6},
    "smote-screened": {"cost_rank": 7},
    "ctgan": _FORMAT_1_GAN | {"cost_rank": 30},
    "cgan": _FORMAT_1_GAN | {"cost_rank": 31},
    "ctgan-paper": _FORMAT_1_GAN | {"cost_rank": 32},
    "cgan-paper": _FORMAT_1_GAN | {"cost_rank": 33},
    "sdv-ctgan": {"uses_gpu": True, "cost_rank": 34},
    "tuned": {"uses_gpu": True, "cost_rank": 1_000_000},
}
_FORMAT_1_METRIC_TRAITS: dict[str, JsonObject] = {
    "f1": {"class_scope": "positive"},
    "precision": {"class_scope": "positive"},
    "recall": {"class_scope": "positive"},
    "roc_auc": {"response_method": "predict_proba"},
    "average_precision": {"response_method": "predict_proba"},
    "mcc": {"bounds": [-1, 1]},
    "brier": {"response_method": "predict_proba", "greater_is_better": False},
}


def _upgrade_format_1(manifest: JsonObject) -> JsonObject:
    """Add the entries of format 2, which follow from the settings in format 1."""
    settings = manifest["settings"]
    is_search = manifest["kind"] == "tune"
    method_names = settings["methods"]
    if is_search:
        method_names = ["tuned", *method_names, "none", "class-weight", "threshold", "smote"]
        splitter = _describe_format_1_splitter(settings["outer_folds"], [0.8, 0.2])
    else:
        splitter = _describe_format_1_splitter(
            None if settings["split"] else settings["folds"], settings["split"]
        )
    has_holdout = None if settings.get("outer_folds") else True
    metric = settings["metric"]
    max_score = 2 if metric == "brier" and len(manifest["data"]["labels"]) > 2 else 1
    parts = {
        "methods": [{"name": name, "traits": _FORMAT_1_METHOD_TRAITS[name]} for name in method_names],
        "classifiers": [
            {"name": name, "custom": name in manifest["own_classifiers"]} for name in settings["classifiers"]
        ],
        "metric": {
            "name": metric,
            "traits": {"bounds": [0, max_score]} | _FORMAT_1_METRIC_TRAITS.get(metric, {}),
        },
        "splitter": splitter,
        "search_splitter": _describe_format_1_splitter(settings["folds"], []) if is_search else None,
    }
    search_fold_count = settings["folds"] * settings["repeats"] if is_search else 0
    return manifest | {
        "format": 2,
        # Format 1 never detected groups or time order.
        "settings": settings | {"random_split": True} | ({"holdout": has_holdout} if is_search else {}),
        "parts": parts,
        "search_folds": search_fold_count,
        "split_rule": None,
        "split_notes": [],
        "target_leaks": [],
    }


def _describe_format_1_splitter(fold_count: int | None, fractions: list[float]) -> JsonObject:
    if fold_count:
        return {"name": "stratified", "traits": {"description": f"{fold_count} stratified folds"}}
    return {"name": "holdout", "traits": {"description": f"a stratified hold-out of {fractions[-1]:.0%}"}}


# Each function converts a manifest of the format that is its key to the next format.
MIGRATIONS: dict[int, Callable[[JsonObject], JsonObject]] = {1: _upgrade_format_1}

"""The model file: a ZIP archive of JSON and safetensors, whose comment is the SHA-256 of all bytes before it.

Loading executes no code. Every stored tag and key is written out here.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rayimb.atomic_write import write_atomically
from rayimb.classifiers.boosters import BOOSTER_CLASSES, Booster, check_library_installed
from rayimb.classifiers.fitted import FittedClassifier
from rayimb.errors import InputError, format_exception_message
from rayimb.export.array_classifiers import (
    BoostingArrays,
    EnsembleArrays,
    ForestArrays,
    KernelArrays,
    NetworkArrays,
)
from rayimb.methods.filtering.tree_arrays import TREE_TENSORS, TreeArrays
from rayimb.methods.teacher.features import FeatureEncoder, KernelMap
from rayimb.methods.teacher.normal_scores import NormalScores
from rayimb.methods.teacher.stacking import Stacker
from rayimb.metrics.calibration import Calibrator
from rayimb.preprocessing.feature_transformer import FeatureTransformer
from rayimb.preprocessing.native_features import NativeFeatures
from rayimb.preprocessing.table_codec import TableCodec

FORMAT_VERSION = 1
_DOCUMENT_NAME = "rayimb-model.json"
_ARRAYS_NAME = "arrays.safetensors"
_CARD_NAME = "README.md"
_DIGEST_LENGTH = 64
# skops asks for permission to load these types, whose state it cannot validate.
_TRUSTED_PREFIXES = ("sklearn.", "imblearn.", "numpy.", "scipy.", "lightgbm.", "xgboost.", "catboost.")
_TRUSTED_TYPES = ("collections.OrderedDict", "collections.defaultdict")

# For each tag, a class and the attribute of each stored key.
_RECORDS: dict[str, tuple[type, dict[str, str]]] = {
    "classifier": (
        FittedClassifier,
        {
            "features": "features",
            "estimator": "estimator",
            "class_count": "n_classes",
            "platt": "platt_scaling",
            "decision": "decision_weights",
        },
    ),
    "one_hot": (
        FeatureTransformer,
        {
            "numeric": "numeric_columns",
            "mean": "mean",
            "scale": "scale",
            "categories": "one_hot_columns",
            "flags": "missing_flag_columns",
            "sources": "source_columns",
        },
    ),
    "native": (NativeFeatures, {"levels": "category_counts"}),
    "calibrator": (Calibrator, {"slope": "slope", "bias": "bias"}),
    "trees": (TreeArrays, TREE_TENSORS),
    "forest": (ForestArrays, {"classes": "classes_", "trees": "trees"}),
    "boosting": (BoostingArrays, {"classes": "classes_", "trees": "trees"}),
    "network": (NetworkArrays, {"classes": "classes_", "weights": "weights", "biases": "biases"}),
    "kernel": (
        KernelArrays,
        {
            "classes": "classes_",
            "rows": "rows",
            "gamma": "gamma",
            "coefficients": "coefficients",
            "bias": "bias",
            "pairwise": "is_one_vs_one",
        },
    ),
    "ensemble": (
        EnsembleArrays,
        {
            "classes": "classes_",
            "encoder": "encoder",
            "views": "view_names",
            "bags": "bags",
            "stack": "stacker",
        },
    ),
    "views": (
        FeatureEncoder,
        {
            "numeric": "numeric_columns",
            "center": "center",
            "scale": "scale",
            "ranks": "normal_scores",
            "edges": "piece_edges",
            "landmarks": "landmark_rows",
            "kernels": "kernels",
        },
    ),
    "kernel_map": (
        KernelMap,
        {
            "landmarks": "landmarks",
            "power": "power",
            "gamma": "gamma",
            "width": "bandwidth",
            "projection": "projection",
        },
    ),
    "ranks": (NormalScores, {"knots": "knots", "scores": "scores"}),
    "stack": (
        Stacker,
        {"weights": "member_weights", "bias": "bias", "member_prior": "member_prior", "prior": "prior"},
    ),
}
_TAGS = {record_class: tag for tag, (record_class, _) in _RECORDS.items()}


def write_archive(path: Path, fields: Mapping[str, Any], card: str) -> None:
    """Write `fields`, which hold JSON values, arrays and the classes above, and the `card` to `path`."""
    arrays: dict[str, np.ndarray] = {}
    document = {"format": FORMAT_VERSION} | {
        key: _encode_value(value, arrays) for key, value in fields.items()
    }
    members: dict[str, str | bytes] = {
        _DOCUMENT_NAME: json.dumps(document),
        _CARD_NAME: card,
        _ARRAYS_NAME: safetensors.numpy.save(arrays),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.comment = bytes(_DIGEST_LENGTH)
    content = buffer.getvalue()[:-_DIGEST_LENGTH]
    try:
        write_atomically(path, content + _compute_digest(content))
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror}. Choose another path.") from None


def read_archive(path: Path) -> tuple[dict[str, Any], str]:
    """Return the fields and the card that `write_archive` wrote. Raise an `InputError` for any other file."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {str(path)!r}: {error.strerror}.") from None
    if _compute_digest(content[:-_DIGEST_LENGTH]) != content[-_DIGEST_LENGTH:]:
        raise InputError(
            f"{str(path)!r} is not a model, or has changed since it was exported. Export it again."
        )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(archive.read(_DOCUMENT_NAME))
            if (version := document.pop("format")) != FORMAT_VERSION:
                raise InputError(
                    f"The model {str(path)!r} has format {version!r}, but this version of rayimb reads "
                    f"format {FORMAT_VERSION}. Upgrade rayimb."
                )
            arrays = safetensors.numpy.load(archive.read(_ARRAYS_NAME))
            fields = {key: _decode_value(value, arrays) for key, value in document.items()}
            return fields, archive.read(_CARD_NAME).decode()
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile, safetensors.SafetensorError) as error:
        raise InputError(f"The model {str(path)!r} is corrupt ({error}). Export it again.") from None


def is_model_file(path: Path) -> bool:
    """Return whether `write_archive` wrote `path`."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _DOCUMENT_NAME in archive.namelist()


def has_stable_format(estimator: Any) -> bool:
    """Return whether `estimator` is stored as arrays or in its library's model format, and not with skops."""
    return type(estimator) in _TAGS or isinstance(estimator, Booster)


def _compute_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON, in which every object is `{tag: content}`. Add its arrays to `arrays`."""

    def encode_items(items: Any) -> list[Any]:
        return [_encode_value(item, arrays) for item in items]

    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return value.item()
        case list() | tuple():
            return encode_items(value)
        case dict():
            return {"pairs": encode_items(value.items())}
        case np.ndarray():
            arrays[key := str(len(arrays))] = np.ascontiguousarray(value)
            return {"array": key}
        case TableCodec():
            return {"codec": value.to_json()}
        case Booster():
            content = np.frombuffer(value.dump_model(), np.uint8)
            return {
                "booster": encode_items([value.library, value.categorical_columns, content, value.classes_])
            }
    if tag := _TAGS.get(type(value)):
        return {
            tag: {key: _encode_value(getattr(value, name), arrays) for key, name in _RECORDS[tag][1].items()}
        }
    return {"skops": _encode_value(np.frombuffer(_dump_with_skops(value), np.uint8), arrays)}


def _decode_value(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "array":
            return arrays[content]
        case "pairs":
            return dict(_decode_value(content, arrays))
        case "codec":
            return TableCodec.from_json(content)
        case "booster":
            library, categorical_columns, model, classes = _decode_value(content, arrays)
            booster = BOOSTER_CLASSES[library](tuple(categorical_columns))
            check_library_installed(booster.library)
            return booster.load_model(model.tobytes(), classes)
        case "skops":
            import skops.io

            data = _decode_value(content, arrays).tobytes()
            return skops.io.loads(data, trusted=_list_trusted_types(data))
    record_class, names = _RECORDS[tag]
    return record_class(**{name: _decode_value(content[key], arrays) for key, name in names.items()})


def _dump_with_skops(estimator: Any) -> bytes:
    import skops.io

    try:
        content = skops.io.dumps(estimator)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(estimator).__name__} cannot be saved without pickle. {format_exception_message(error)}"
        ) from None
    _list_trusted_types(content)
    return content


def _list_trusted_types(content: bytes) -> list[str]:
    """Return the types in the skops file `content` that need permission. Reject those of other libraries."""
    import skops.io

    names = skops.io.get_untrusted_types(data=content)
    for name in names:
        # The naming convention separates classes from functions, which a file could otherwise have called.
        is_class = name.rpartition(".")[2].lstrip("_")[:1].isupper() or name == "numpy.dtype"
        if name not in _TRUSTED_TYPES and not (name.startswith(_TRUSTED_PREFIXES) and is_class):
            raise InputError(
                f"The classifier contains {name}, and loading it would run code that a model file names. "
                "Export a classifier that consists of scikit-learn's classes, or use best_pipeline()."
            )
    return names

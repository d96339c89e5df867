"""The JSON fields and the tensors that store a `Synthesizer` in a saved sampler."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rayimb.methods.copy_filter import CopyFilter
from rayimb.methods.filtering.ensemble import ScreeningEnsemble
from rayimb.methods.flow.generator import FlowGenerator
from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.inference_generator import InferenceGenerator
from rayimb.methods.neural.column_modes import ColumnModes
from rayimb.methods.neural.row_decoder import RowDecoder
from rayimb.methods.neural.row_encoder import EncodedLayout
from rayimb.methods.neural.synthesizer import Synthesizer
from rayimb.preprocessing.table_codec import TableCodec

type Tensors = Mapping[str, np.ndarray]

# Each map is from a stored key to an attribute name.
_CONFIG_KEYS = {
    "conditioning": "conditioning",
    "residual": "residual",
    "slope": "negative_slope",
    "loss": "loss",
    "penalty": "gradient_penalty_weight",
    "modes": "max_modes_per_column",
    "mode_budget": "max_total_modes",
    "dropout": "dropout",
    "averaging": "ema_decay",
    "matching": "imle_weight",
    "cooling": "lr_decay_fraction",
    "fresh_batch": "separate_generator_batch",
}
_COLUMN_MODES_KEYS = {
    "centre": "centers",
    "scale": "scales",
    "weight": "weights",
    "pinned": "point_masses",
    "low": "min_value",
    "high": "max_value",
    "categorical": "is_categorical",
    "compression": "compression",
}
_DECODER_TENSOR_KEYS = {
    "decoder.shares": "point_mass_fractions",
    "decoder.rare": "infrequent_category_counts",
}
_COPY_FILTER_TENSOR_KEYS = {
    "copies.hashes": "hashes",
    "copies.shift": "shift",
    "copies.sentinels": "sentinels",
    "copies.scales": "scales",
    "copies.point_masses": "point_masses",
}
# These lists can contain NaN, which is stored as null.
_NULLABLE_COLUMN_MODES_KEYS = ("centre", "pinned")
_LAYER_TENSOR_PREFIX = "generator.layer"
_EMBEDDING_TENSOR_KEY = "generator.embedding"
_SCREENING_TENSOR_PREFIX = "teacher."
_QUANTILE_TENSOR_PREFIX = "generator.quantiles"


def encode_synthesizer(synthesizer: Synthesizer) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the JSON fields and the tensors of `synthesizer`, without its codec."""
    fields, tensors = _encode_generator(synthesizer.generator)
    fields |= {
        "conditions": synthesizer.generator.condition_count,
        "trained_classes": synthesizer.trained_classes,
        "slots": [_encode_column_modes(column) for column in synthesizer.decoder.columns],
    }
    tensors |= _encode_attributes(synthesizer.decoder, _DECODER_TENSOR_KEYS)
    if synthesizer.copy_filter:
        tensors |= _encode_attributes(synthesizer.copy_filter, _COPY_FILTER_TENSOR_KEYS)
    if synthesizer.screener:
        for name, array in synthesizer.screener.to_arrays().items():
            tensors[f"{_SCREENING_TENSOR_PREFIX}{name}"] = array
    return fields, {key: np.ascontiguousarray(array) for key, array in tensors.items()}


def decode_synthesizer(document: Mapping[str, Any], tensors: Tensors) -> Synthesizer:
    """Restore the synthesizer from the JSON `document` and the `tensors` of a saved sampler."""
    columns = [_decode_column_modes(stored_column) for stored_column in document["slots"]]
    screener_arrays = {
        key.removeprefix(_SCREENING_TENSOR_PREFIX): array
        for key, array in tensors.items()
        if key.startswith(_SCREENING_TENSOR_PREFIX)
    }
    copy_filter = None
    if _COPY_FILTER_TENSOR_KEYS.keys() <= tensors.keys():
        copy_filter = CopyFilter(**_decode_attributes(tensors, _COPY_FILTER_TENSOR_KEYS))
    return Synthesizer(
        _decode_generator(document, tensors, EncodedLayout.from_columns(columns)),
        decoder=RowDecoder(columns, **_decode_attributes(tensors, _DECODER_TENSOR_KEYS)),
        trained_classes=document["trained_classes"],
        codec=TableCodec.from_json(document["codec"]),
        screener=ScreeningEnsemble.from_arrays(screener_arrays) if screener_arrays else None,
        copy_filter=copy_filter,
    )


def _encode_generator(generator: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    tensors = _encode_tensor_list(generator.layers, _LAYER_TENSOR_PREFIX)
    if isinstance(generator, FlowGenerator):
        tensors |= _encode_tensor_list(generator.quantiles, _QUANTILE_TENSOR_PREFIX)
        return {"flow": {"steps": generator.step_count, "guidance": generator.guidance}}, tensors
    if generator.embedding is not None:
        tensors[_EMBEDDING_TENSOR_KEY] = generator.embedding
    return {
        "recipe": _encode_attributes(generator.config, _CONFIG_KEYS),
        "noise": generator.latent_size,
    }, tensors


def _decode_generator(
    document: Mapping[str, Any], tensors: Tensors, layout: EncodedLayout
) -> FlowGenerator | InferenceGenerator:
    layers = _decode_tensor_list(tensors, _LAYER_TENSOR_PREFIX)
    if "flow" in document:
        quantiles = _decode_tensor_list(tensors, _QUANTILE_TENSOR_PREFIX)
        flow = document["flow"]
        return FlowGenerator(
            layout, document["conditions"], layers, quantiles, flow["steps"], flow["guidance"]
        )
    config = GanConfig(**_decode_attributes(document["recipe"], _CONFIG_KEYS))
    embedding = tensors[_EMBEDDING_TENSOR_KEY] if config.conditioning == "embedding" else None
    return InferenceGenerator(config, document["noise"], document["conditions"], layers, embedding)


def _encode_tensor_list(arrays: list[np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}{index}": array for index, array in enumerate(arrays)}


def _decode_tensor_list(tensors: Tensors, prefix: str) -> list[np.ndarray]:
    return [tensors[f"{prefix}{index}"] for index in range(sum(key.startswith(prefix) for key in tensors))]


def _encode_column_modes(column: ColumnModes) -> dict[str, Any]:
    stored_column = _encode_attributes(column, _COLUMN_MODES_KEYS)
    for key in _NULLABLE_COLUMN_MODES_KEYS:
        stored_column[key] = [None if np.isnan(value) else value for value in stored_column[key]]
    return stored_column


def _decode_column_modes(stored_column: Mapping[str, Any]) -> ColumnModes:
    values = dict(stored_column)
    for key in _NULLABLE_COLUMN_MODES_KEYS:
        values[key] = np.array(values[key], dtype=float).tolist()
    return ColumnModes(**_decode_attributes(values, _COLUMN_MODES_KEYS))


def _encode_attributes(source: object, key_map: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(source, attribute) for key, attribute in key_map.items()}


def _decode_attributes(stored_values: Mapping[str, Any], key_map: Mapping[str, str]) -> dict[str, Any]:
    """Return constructor arguments. A key that an older file lacks is omitted, so its default applies."""
    return {attribute: stored_values[key] for key, attribute in key_map.items() if key in stored_values}

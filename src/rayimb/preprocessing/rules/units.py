"""The units of encoded columns. Rules refer to a date as days since 1970."""

import numpy as np

from rayimb.preprocessing.column_encoders import (
    FeatureEncoder,
    FloatEncoder,
    IntegerEncoder,
    get_numpy_dtype,
    get_unit_and_time_zone,
)


def get_unit_conversion(encoder: FeatureEncoder) -> tuple[float, float]:
    """Return the scale and the offset that convert an encoded value to a number, or to days."""
    if not isinstance(encoder, IntegerEncoder):
        return 1.0, 0.0
    ticks_per_unit = 1
    if encoder.dtype.kind == "M":
        unit, _ = get_unit_and_time_zone(encoder.dtype)
        ticks_per_unit = int(np.timedelta64(1, "D").astype(f"m8[{unit}]").astype(np.int64))
    return encoder.step / ticks_per_unit, encoder.origin / ticks_per_unit


def get_resolution(encoder: FeatureEncoder) -> float:
    """Return the smallest difference between two encoded values."""
    if not isinstance(encoder, FloatEncoder):
        return 1.0
    magnitude = max(abs(encoder.min_value or 0), abs(encoder.max_value or 0))
    spacing = 4 * float(np.finfo(get_numpy_dtype(encoder.dtype)).eps) * magnitude
    return spacing if encoder.decimals is None else 10.0**-encoder.decimals + spacing

"""The stored format of a fitted sampler: a directory with one JSON file and one safetensors file.

Loading executes no code. Every stored key is written out here, or in the module of the synthesizer's
format, the codec, the screener or `TableSampler`. Renaming a Python identifier does not change the format.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from rayimb.atomic_write import write_atomically
from rayimb.errors import InputError
from rayimb.estimators.synthesizer_format import decode_synthesizer, encode_synthesizer
from rayimb.methods.neural.synthesizer import Synthesizer
from rayimb.preprocessing.json_serialization import decode_json_value, encode_json_value

FORMAT_VERSION = 2
DOCUMENT_FILENAME = "sampler.json"
_WEIGHTS_FILENAME = "weights-{digest}.safetensors"
_DIGEST_LENGTH = 16

# The keys of "params" and of "settings", which are also the public names of the constructor parameters.
_GAN_KEYS = (
    *("epochs", "batch_size", "log_frequency", "embedding_dim", "generator_dim", "discriminator_dim"),
    *(
        "generator_lr",
        "generator_decay",
        "discriminator_lr",
        "discriminator_decay",
        "discriminator_steps",
        "pac",
    ),
)
_FLOW_KEYS = (
    *("epochs", "batch_size", "generator_dim", "generator_lr", "generator_decay"),
    *("sampling_steps", "guidance", "screening"),
)
_DISTILLATION_KEYS = ("generator", "munge_fraction", "synthetic_ratio", "class_balance", "temperature")
_SAMPLER_KEYS = ("sampling_strategy", "categorical_features", "random_state", "constraints")


class _FamilyFormat(NamedTuple):
    """The stored keys of a family. "params" has only `param_keys`."""

    param_keys: tuple[str, ...]
    other_setting_keys: tuple[str, ...]

    @property
    def setting_keys(self) -> list[str]:
        return sorted((*self.param_keys, *self.other_setting_keys, *_SAMPLER_KEYS))


_GAN_FORMAT = _FamilyFormat((*_GAN_KEYS, "screening", "conditioning"), ("paper",))
_FORMATS = {
    "ctgan": _GAN_FORMAT,
    "cgan": _GAN_FORMAT,
    "flow": _FamilyFormat(_FLOW_KEYS, ()),
    "distill": _FamilyFormat((*_GAN_KEYS, "conditioning", *_DISTILLATION_KEYS), ("metric",)),
}


@dataclass(frozen=True, eq=False)
class SavedSampler:
    """The contents of a sampler directory.

    Attributes
    ----------
    family : {"ctgan", "cgan", "flow", "distill"}
    settings : mapping
        The constructor arguments. `device` and `verbose` are not stored.
    params : mapping
        The resolved hyperparameters.
    losses : dict
    base_state : mapping
        The JSON state of the `TableSampler` base class.
    synthesizer : Synthesizer
    """

    family: str
    settings: Mapping[str, Any]
    params: Mapping[str, Any]
    losses: dict[str, list[float]]
    base_state: Mapping[str, Any]
    synthesizer: Synthesizer


def write_sampler(directory: Path, saved: SavedSampler) -> None:
    """Write `saved` to `directory`. An interrupted write leaves the previous contents loadable.

    The weights file is named by its digest and written first. Replacing the JSON file commits the write.
    """
    synthesizer_fields, tensors = encode_synthesizer(saved.synthesizer)
    weights = safetensors.numpy.save(tensors)
    digest = _compute_digest(weights)
    document_text = json.dumps(_encode_document(saved, digest) | synthesizer_fields, allow_nan=False)
    weights_filename = _WEIGHTS_FILENAME.format(digest=digest)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(directory / weights_filename, weights)
        write_atomically(directory / DOCUMENT_FILENAME, document_text)
        for weights_path in directory.glob(_WEIGHTS_FILENAME.format(digest="[0-9a-f]" * _DIGEST_LENGTH)):
            if weights_path.name != weights_filename:
                weights_path.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot save the sampler in {str(directory)!r}: {error.strerror}. Pass a writable directory."
        ) from None


@contextmanager
def open_saved_sampler(directory: Path) -> Iterator[SavedSampler]:
    """Yield the sampler in `directory`. Decoding errors, also inside the block, become `InputError`."""
    document_bytes = _read_document(directory)
    try:
        document = json.loads(document_bytes)
        if document["format"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"The sampler in {str(directory)!r} has format {document['format']!r}, "
                f"but this version of rayimb reads formats up to {FORMAT_VERSION}. Upgrade rayimb."
            )
        # Parsing the digest as hexadecimal prevents path traversal.
        weights_filename = _WEIGHTS_FILENAME.format(digest=bytes.fromhex(document["weights"]).hex())
        weights = (directory / weights_filename).read_bytes()
        if _compute_digest(weights) != document["weights"]:
            raise ValueError(f"the digest of {weights_filename} does not match")
        yield SavedSampler(
            family=document["family"],
            settings=_decode_settings(document["settings"], _FORMATS[document["family"]]),
            params=document["params"],
            losses=document["losses"],
            base_state=document,
            synthesizer=decode_synthesizer(document, safetensors.numpy.load(weights)),
        )
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"The sampler in {str(directory)!r} is corrupt ({error}). Copy or save it again."
        ) from None


def _read_document(directory: Path) -> bytes:
    try:
        return (directory / DOCUMENT_FILENAME).read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            raise InputError(
                f"{str(directory)!r} contains no {DOCUMENT_FILENAME}. Pass the directory that `save` wrote."
            ) from None
        raise InputError(f"Cannot read the sampler in {str(directory)!r}: {error.strerror}.") from None


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def _encode_document(saved: SavedSampler, weights_digest: str) -> dict[str, Any]:
    family_format = _FORMATS[saved.family]
    return {
        "format": FORMAT_VERSION,
        "weights": weights_digest,
        **saved.base_state,
        "family": saved.family,
        "settings": _encode_settings(saved.settings, family_format),
        "params": {key: saved.params[key] for key in family_format.param_keys if key in saved.params},
        "losses": saved.losses,
    }


def _encode_settings(settings: Mapping[str, Any], family_format: _FamilyFormat) -> dict[str, Any]:
    stored_settings = {key: settings[key] for key in family_format.setting_keys}
    if isinstance(settings["sampling_strategy"], Mapping):
        # Stored as pairs, because a JSON key must be a string and a class label need not be.
        stored_settings["sampling_strategy"] = list(settings["sampling_strategy"].items())
    return {key: encode_json_value(value) for key, value in stored_settings.items()}


def _decode_settings(stored_settings: Mapping[str, Any], family_format: _FamilyFormat) -> dict[str, Any]:
    stored_settings = {"constraints": None, **stored_settings}  # Format 1 has none.
    settings = {key: decode_json_value(stored_settings[key]) for key in family_format.setting_keys}
    if isinstance(settings["sampling_strategy"], list | tuple):
        settings["sampling_strategy"] = dict(settings["sampling_strategy"])
    return settings

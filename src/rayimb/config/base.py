"""The base class of immutable, validated options."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from rayimb.errors import InputError, format_option, format_suggestion


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return tuple(item.strip() for item in value.split(",") if item.strip())
    return (value,) if isinstance(value, int | float) else value


# Accepts a sequence, a single number or the string "a,b".
CommaSeparated = BeforeValidator(_split_commas)
Names = Annotated[tuple[str, ...], CommaSeparated]


class Options(BaseModel):
    """Immutable options that reject unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def parse_values(cls, /, **values: Any) -> Self:
        """Validate `values`, or raise an `InputError` that describes the first invalid one."""
        try:
            return cls(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = str(first_error["loc"][0]) if first_error["loc"] else ""
            match first_error["type"]:
                case "value_error":
                    message = str(first_error["ctx"]["error"])
                case "extra_forbidden":
                    message = f"Unknown setting {name!r}. {format_suggestion(name, cls.model_fields, 40)}"
                case "missing":
                    message = f"{cls.format_field(name)} is required."
                case _:
                    message = (
                        f"{cls.format_field(name)} cannot be {values.get(name)!r}. {first_error['msg']}."
                    )
            raise InputError(message) from None

    @classmethod
    def format_field(cls, name: str) -> str:
        """Return how messages refer to the field `name`."""
        return name


class CommandOptions(Options):
    """Options whose fields are also command-line flags."""

    @classmethod
    def format_field(cls, name: str) -> str:
        return name if name in ("params", "space") else format_option(name)


def drop_none_values[V](values: dict[str, V | None]) -> dict[str, V]:
    """Return `values` without the entries whose value is None."""
    return {name: value for name, value in values.items() if value is not None}

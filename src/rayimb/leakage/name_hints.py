"""Hints from column names. A hint selects the thresholds of a test and never replaces its evidence."""

import re
from enum import IntEnum


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENTITY_WORDS = _parse_words(
    "account acct animal applicant athlete author borrower buyer card cardholder case child client company "
    "cust customer device donor driver employee engine family firm household individual learner machine "
    "member mrn participant pat patient person pid player policy policyholder proband pt respondent "
    "sensor session speaker ssn student subj subject subscriber uid user username vehicle visitor volunteer"
)
_ID_WORDS = _parse_words("code guid hash id identifier key name nbr no nr num number ref token uuid")
_ATTRIBUTE_WORDS = _parse_words(
    "age amount amt balance brand category channel city class cost count country county day days department "
    "diagnosis district duration group height hour income industry item job language length level limit "
    "model month months nationality occupation plan postal postcode price product province quantity rank "
    "rate rating reason region salary score segment size sku state status tenure total town type value week "
    "weight year years zip zipcode"
)
_TIME_WORDS = _parse_words(
    "at clock counter cycle date datetime day dt elapsed epoch frame hour hours millis minute minutes "
    "month ms period sec second seconds secs seq sequence step steps t tick time timestamp timestep ts "
    "week"
)
_ATTRIBUTE_DATE_PATTERN = re.compile(
    r"birth|born|\bdob\b|\bbday\b|sign ?up|signed up|\bjoin|\bhire|regist|enrol|\bsince\b|\bopen|expir"
    r"|founded|\bbuilt\b|manufactur|account creat"
)


class EntityHint(IntEnum):
    """What the name of a column suggests. A greater value suggests an entity more strongly."""

    ATTRIBUTE = 0
    NEUTRAL = 1
    ENTITY = 2


def get_entity_hint(name: str) -> EntityHint:
    """Return whether the column `name` suggests an entity or an ordinary attribute.

    Examples
    --------
    >>> [get_entity_hint(name).name for name in ("CustomerID", "customer_age", "product_id", "x3")]
    ['ENTITY', 'ATTRIBUTE', 'ATTRIBUTE', 'NEUTRAL']
    """
    words = [word.removesuffix("id") if word[:-2] in _ENTITY_WORDS else word for word in _split_words(name)]
    if _ATTRIBUTE_WORDS.intersection(words):
        return EntityHint.ATTRIBUTE
    nouns = [word for word in words if word not in _ID_WORDS]
    is_entity = nouns[-1] in _ENTITY_WORDS if nouns else words == ["id"]
    return EntityHint.ENTITY if is_entity else EntityHint.NEUTRAL


def is_time_name(name: str) -> bool:
    """Return whether the column `name` suggests a point in time."""
    words = _split_words(name)
    # In "tBodyAcc" and "day_calls", the time word only qualifies another noun.
    return bool(words) and (words[-1] in _TIME_WORDS or words[0] in ("date", "time", "timestamp", "seconds"))


def is_attribute_date_name(name: str) -> bool:
    """Return whether the column `name` suggests a date that describes a row, such as a birth date."""
    return _ATTRIBUTE_DATE_PATTERN.search(" ".join(_split_words(name))) is not None


def _split_words(name: str) -> list[str]:
    """Split `name`, in snake case or camel case, into lowercase words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]

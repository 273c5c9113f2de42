"""The concepts that a request favours or avoids."""

from concept_io import InputError

KEYS = ("favour", "avoid")
MOST_NAMES, LONGEST_NAME = 32, 100


def concept_names(given: object, what: str) -> list[str]:
    """From a list of names, or from one text with commas between them."""
    names = given.split(",") if isinstance(given, str) else [] if given is None else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{what} must be a list of names")
    if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
        raise InputError(f"{what} takes up to {MOST_NAMES} names of {LONGEST_NAME} characters")
    return list(dict.fromkeys(filter(None, (" ".join(name.split()) for name in names))))

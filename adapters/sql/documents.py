"""Converts domain objects to and from the JSON documents in the log."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter


@cache
def _get_type_adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump_document(value: object) -> Any:
    kind: type = type(value)
    return _drop_null_extensions(_get_type_adapter(kind).dump_python(value, mode="json"))


def _drop_null_extensions(document: Any) -> Any:
    """A timing without adaptive or ring-barrier control keeps the keys that released logs have."""
    if not isinstance(document, dict):
        return document
    kept = (key for key, part in document.items() if part is not None or key not in ("adaptation", "rings"))
    return {key: _drop_null_extensions(document[key]) for key in kept}


def load_document[Value](kind: type[Value], document: object) -> Value:
    value_type: type = kind
    value: Value = _get_type_adapter(value_type).validate_python(document)
    return value

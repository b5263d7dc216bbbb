"""Pydantic's validation errors as one line."""

from pydantic import ValidationError


def format_validation_error(error: ValidationError) -> str:
    """The values are left out, since one may be a secret."""
    return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}".lstrip(": ") for item in error.errors()[:3])

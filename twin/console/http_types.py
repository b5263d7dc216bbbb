"""The parameter types and the JSON response that all routes share."""

from typing import Annotated

from fastapi import Path, Query, Response

from graphtsc.adapters.exporters.tables import format_json
from graphtsc.adapters.sql.history import MAX_ID

Id = Annotated[int, Path(ge=0, le=MAX_ID)]
Run = Annotated[int | None, Query(alias="run", ge=0, le=MAX_ID)]
TimeText = Annotated[str, Query(max_length=100)]
Text = Annotated[str | None, Query(max_length=500, pattern=r"^[^\x00]*$")]


def to_json_response(value: object, code: int = 200) -> Response:
    return Response(format_json(value), code, media_type="application/json")

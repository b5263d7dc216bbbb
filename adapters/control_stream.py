"""The field agent's messages: each second's detections in, and states out, as JSON Lines or on MQTT."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, TypedDict

import msgspec
from msgspec import Meta, Struct

from graphtsc.networks.policy import Detections, Tracks

MAX_LINE_BYTES, MAX_MESSAGE_BYTES = 32_000_000, 1_000_000
_DECODE_ERRORS = msgspec.DecodeError, ValueError, RecursionError
_Time = Annotated[datetime, Meta(tz=True)]
_State = Annotated[str, Meta(max_length=1000, pattern=r"\A[GgyYrusoO]+\Z")]


class Track(Struct, gc=False):
    id: int | str
    lane: str
    position_m: Annotated[float, Meta(ge=-1e6, le=1e6)]
    speed_m_s: Annotated[float, Meta(ge=-1e3, le=1e3)]
    vehicle_class: str = msgspec.field(default="", name="class")


class _Reading(TypedDict):
    detector: str
    count: Annotated[float, Meta(ge=0, le=10)]
    occupancy: Annotated[float, Meta(ge=0, le=1e6)]


class _Clock(Struct):
    time_s: Annotated[int, Meta(ge=0, lt=2**31)]
    states: dict[str, str]


class _Frame(_Clock):
    tracks: list[Track] = []
    readings: list[_Reading] = []


class CabinetFrame(Struct, omit_defaults=True):
    """From a cabinet, at the start of the second `time`: what its signal displays, and its detections."""

    time: _Time
    state: _State
    tracks: list[Track] = []
    readings: list[_Reading] = []


class StateCommand(Struct, omit_defaults=True):
    """The agent's answer: a state for each second from `time`, which end in `stage`. No states release the signal."""

    time: _Time
    states: Annotated[list[_State], Meta(max_length=600)] = []
    stage: int | None = None


encode_message = msgspec.json.Encoder().encode


def decode_message[Message](payload: bytes, message_type: type[Message]) -> Message:
    """Raises `ValueError` with the reason, unless `payload` is a valid message."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is longer than {MAX_MESSAGE_BYTES:,} bytes")
    try:
        return msgspec.json.decode(payload, type=message_type)
    except _DECODE_ERRORS as error:
        raise ValueError(str(error)) from None


def decode_frame(line: bytes) -> tuple[Detections | None, Mapping[str, str], str]:
    """The detections, the displayed states, and what was discarded. None if the time or the states are unusable."""
    try:
        frame = msgspec.json.decode(line, type=_Frame, strict=False)  # A whole time may be written as 25200.0.
    except _DECODE_ERRORS as detection_error:
        try:
            clock = msgspec.convert(json.loads(line), _Clock, strict=False)  # json accepts NaN in the other keys.
        except _DECODE_ERRORS as error:
            return None, {}, f"the frame is ignored: {error}"
        return Detections(clock.time_s), clock.states, f"its detections are ignored: {detection_error}"
    tracks = _convert_tracks(frame.tracks, [track.id for track in frame.tracks])
    return Detections(frame.time_s, vehicle_tracks=tracks, loop_readings=frame.readings), frame.states, ""


def merge_frames(time_s: int, frames: Mapping[str, CabinetFrame]) -> Detections:
    """`frames` is by signal. A track's id need be unique only within its cabinet."""
    ids = [f"{signal} {track.id}" for signal, frame in frames.items() for track in frame.tracks]
    tracks = _convert_tracks([track for frame in frames.values() for track in frame.tracks], ids)
    readings = [reading for frame in frames.values() for reading in frame.readings]
    return Detections(time_s, vehicle_tracks=tracks, loop_readings=readings)


def encode_states(states: Mapping[str, str]) -> bytes:
    return json.dumps({"states": states}).encode() + b"\n"


def _convert_tracks(tracks: Sequence[Track], ids: Sequence[int | str]) -> Tracks:
    positions_m, speeds_mps = [track.position_m for track in tracks], [track.speed_m_s for track in tracks]
    return Tracks(ids, [track.lane for track in tracks], positions_m, speeds_mps, [t.vehicle_class for t in tracks])

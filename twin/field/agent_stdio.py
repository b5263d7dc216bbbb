"""The field agent on a pair of streams."""

import logging
from typing import IO

from graphtsc.adapters.control_stream import MAX_LINE_BYTES, decode_frame, encode_states
from graphtsc.networks.errors import InputError
from graphtsc.twin.field.agent import FieldAgent

logger = logging.getLogger("graphtsc")


def serve_stream(agent: FieldAgent, frames: IO[bytes], replies: IO[bytes]) -> None:
    """A frame that repeats the last time, or has no usable time and states, changes no state."""
    last_time_s, last_problem = None, ""
    for number, line in enumerate(iter(lambda: frames.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise InputError(f"input line {number}: is longer than {MAX_LINE_BYTES:,} bytes")
        detections, displayed, problem = decode_frame(line)
        if problem and not last_problem:
            logger.warning(f"input line {number}: {problem}")
        changes, last_problem = {}, problem
        if detections and detections.time_s != last_time_s:
            changes, last_time_s = agent.advance_second(detections, displayed), detections.time_s
        replies.write(encode_states(changes))
        replies.flush()

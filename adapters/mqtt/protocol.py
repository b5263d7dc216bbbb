"""The messages between the daemon and the signal controllers. docs/protocol.md specifies the protocol."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.rings import RingTiming
from graphtsc.networks.signal import NO_MAXIMUM_S, Actuation, Adaptation, Signal, Timing
from graphtsc.networks.timeline import TransitionMethod

MAX_BYTES = 20_000


def _is_none(value: object) -> bool:
    return value is None


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def to_payload(self) -> bytes:
        return self.model_dump_json().encode()


class Pattern(_Message):
    """A signal's timing in the terms of NTCIP 1202."""

    cycle_s: int = Field(ge=1, description="The sum of the splits.")
    splits_s: list[int] = Field(description="Each green with the clearances that follow it, in running order.")
    offset_s: int = Field(ge=0, description="When the first phase starts, counted from the sync time.")
    sync_minutes: Literal[0] = Field(default=0, description="The sync time, in minutes past local midnight.")
    phases_s: list[float] = Field(description="The same timing as a duration for every phase, in running order.")
    actuation: Actuation | None = Field(
        None, description=f"Set if greens may end early. A max_s of {NO_MAXIMUM_S} means no maximum."
    )
    adaptation: Adaptation | None = Field(
        None, exclude_if=_is_none, description="Set for adaptive control, whose base plan the other fields then give."
    )
    rings: RingTiming | None = Field(
        default=None,
        exclude_if=_is_none,
        description="Set for a ring-barrier controller. splits_s is then in order of phase number.",
    )

    @classmethod
    def from_timing(cls, signal: Signal, timing: Timing) -> Self | None:
        """Return None for the installed timing."""
        if timing == signal.installed:
            return None
        rings = timing.rings
        splits_s = rings.split_by_phase.values() if rings else signal.compute_splits_s(timing.durations_s)
        return cls(
            cycle_s=round((rings or timing).cycle_s),
            splits_s=[round(split_s) for split_s in splits_s],
            offset_s=_round_offset_s(timing),
            phases_s=list(timing.durations_s),
            actuation=timing.actuation,
            adaptation=timing.adaptation,
            rings=rings,
        )


class Command(_Message):
    """From the daemon: run this pattern from `start`, and return to the installed plan at `expires`."""

    signal: str
    plan_id: int
    pattern: Pattern | None = Field(description="Null selects the installed plan.")
    transition: TransitionMethod
    start: AwareDatetime = Field(description="With plan_id, it orders commands. A renewal repeats both.")
    expires: AwareDatetime


def get_commanded_timing(signal: Signal, command: Command | None) -> Timing:
    if not command or not (pattern := command.pattern):
        return signal.installed
    timing = Timing(tuple(pattern.phases_s), pattern.offset_s, pattern.actuation, rings=pattern.rings)
    if pattern.adaptation and timing == replace(signal.installed, offset_s=_round_offset_s(signal.installed)):
        timing = signal.installed  # As a base plan, it keeps an offset that a pattern cannot express.
    return replace(timing, adaptation=pattern.adaptation)


def _round_offset_s(timing: Timing) -> int:
    return round(timing.offset_s % timing.cycle_s if timing.offset_s < 0 else timing.offset_s)


class Refusal(_Message):
    plan_id: int
    reason: str = Field(max_length=1000)


class StageGreens(_Message):
    """The greens of one stage since the controller's last report."""

    stage: int = Field(
        ge=0,
        lt=1000,
        description="The index of its phase in running order, or a ring-barrier controller's phase number.",
    )
    count: int = Field(ge=0, lt=10**6, description="How many of its greens started.")
    total_s: int = Field(ge=0, lt=10**7, description="For how long it was displayed.")


class Report(_Message):
    """From a controller: after each command, on each change, and at least once a minute."""

    signal: str
    time: AwareDatetime
    running: Command | None = Field(description="The command in force. Null means the installed plan.")
    since: AwareDatetime = Field(description="When the controller began the transition to its current timing.")
    refused: Refusal | None = Field(None, description="The last command, if it was rejected.")
    policy: PolicyKind | None = Field(
        default=None,
        exclude_if=_is_none,
        description="What times the signal now. After a failure, it differs from `running`.",
    )
    greens: list[StageGreens] | None = Field(
        default=None, exclude_if=_is_none, description="The greens that were displayed since the last report."
    )
    pattern_number: int | None = Field(
        default=None,
        ge=0,
        le=255,
        exclude_if=_is_none,
        description="The NTCIP 1202 pattern that the controller runs: 254 is free, and 255 is flash.",
    )
    fault: str | None = Field(
        default=None,
        max_length=1000,
        exclude_if=_is_none,
        description="Why the controller cannot run a plan now, such as flash or no response.",
    )


class ClockMessage(_Message):
    """Lock-step synchronisation: the field's time after each minute's readings, and the daemon's acknowledgement."""

    time: AwareDatetime

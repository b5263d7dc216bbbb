"""The content of a timing sheet, which the HTML, CSV and xlsx formats render."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from graphtsc.adapters.exporters.tables import format_sequence
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.roads import Network

type Value = str | float | None

ADAPTIVE_NOTE = (
    "Adaptive signals need the field agent, `graphtsc-twin control --plan FILE`, and detection. "
    "Without it, SUMO or a controller runs only their base plan."
)
NO_CROSSINGS = "no pedestrian crossings in the network, so walk and clearance times are neither included nor checked"
LEGEND = (
    "Times are in seconds. A split is a green with its yellow and red. A pedestrian clearance is the part of the green "
    "that follows the walk. Offsets count from local midnight. A movement is a direction of travel and a turn: NBL is "
    "the northbound left turn, T is through, R right and U a U-turn."
)
MOVEMENT_LABELS = {"protected": "Protected", "permissive": "Permissive", "overlap": "Overlap", "crossings": "Crossings"}
SETTING_LABELS = {
    "recall": "Recall",
    "min_green_s": "Minimum green",
    "passage_s": "Passage",
    "max_green_s": "Maximum green",
    "walk_s": "Walk",
    "pedestrian_clearance_s": "Pedestrian clearance",
    "green_s": "Green",
    "yellow_s": "Yellow",
    "red_s": "Red",
    "split_s": "Split",
}


class SumoCheck(NamedTuple):
    """The stage of paired SUMO runs that verified a plan, and their result, as stored in the `plans` table."""

    pair_count: int = 0
    reason: str = ""

    def describe_result(self, network: Network, plan: Plan) -> str:
        if not self.pair_count:
            return "Not checked in SUMO"
        note = ", and the installed timings are kept" if plan == get_installed_plan(network) else ""
        return f"Checked in SUMO{note}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class SheetPhase:
    """One column: a phase of a ring-barrier controller, or a stage. A setting that does not apply is None."""

    label: str
    protected: tuple[str, ...]
    permissive: tuple[str, ...]
    overlap: tuple[str, ...]
    """Those of its movements that another phase also protects, or that stay green into the next stage."""
    crossings: tuple[str, ...]
    note: str = ""
    recall: str | None
    min_green_s: float | None
    passage_s: float | None
    max_green_s: float | Literal["none"] | None
    walk_s: float | None
    pedestrian_clearance_s: float | None
    green_s: float
    yellow_s: float
    red_s: float
    sumo_index: int
    state: str
    """The index and indications of its green's `phase` element in SUMO."""
    clearances_s: tuple[float, ...]
    ends_at_s: float
    """The end of its green, from the start of the program's first interval or barrier group."""

    @property
    def split_s(self) -> float:
        return round(self.green_s + self.yellow_s + self.red_s, 3)

    @property
    def movements(self) -> tuple[str, ...]:
        """Those that name the phase."""
        return self.protected or self.permissive or self.crossings


@dataclass(frozen=True, kw_only=True)
class SheetTiming:
    unit: Literal["Phase", "Stage"]
    phases: tuple[SheetPhase, ...]
    sequence: tuple[tuple[tuple[str, ...], ...], ...]
    """Labels in running order, by barrier group and then by ring."""
    cycle_s: float
    offset_s: float | None
    """At `offset_reference`. None if the signal runs free."""
    offset_reference: str
    program_offset_s: float
    """The plan's own offset, which for stages is at the start of the program's first interval."""
    policy: PolicyKind
    force_offs: str = ""
    steering: str = ""
    durations_s: tuple[float, ...] = ()
    indications: tuple[tuple[str, str], ...] = ()
    """Movements with SUMO's letter in each of `durations_s`, if the stages do not show when every yellow runs."""

    @property
    def mode(self) -> str:
        return "free" if self.offset_s is None else "coordinated"

    def format_sequence(self) -> str:
        return format_sequence(self.sequence)

    def list_settings(self) -> dict[str, Value]:
        """The settings of the whole signal, by their labels."""
        is_free = self.offset_s is None
        return {
            "Control": f"{'fixed-time' if self.policy == 'fixed' else self.policy}, {self.mode}",
            "Cycle": None if is_free else self.cycle_s,
            "Offset": self.offset_s,
            "Offset reference": None if is_free else self.offset_reference,
            "Sequence": self.format_sequence() if self.unit == "Phase" else None,
            "Force-offs": None if is_free else self.force_offs or None,
        }


class SettingRow(NamedTuple):
    """A setting's value in each column. `before` is None if there is no earlier timing to compare with."""

    label: str
    before: tuple[Value, ...] | None
    after: tuple[Value, ...]


@dataclass(frozen=True)
class Pattern:
    """A signal's timing under one plan, with the timing that it replaces. Both have the same phases."""

    name: str
    after: SheetTiming
    before: SheetTiming | None = None
    is_changed: bool = False
    is_installed: bool = False
    """Whether it is a locked signal's timing or part of an installed schedule, and so not to be keyed in."""

    @property
    def title(self) -> str:
        if self.is_installed:
            return f"Installed pattern {self.name}" if self.name else "As installed"
        return self.name and f"Pattern {self.name}"

    def list_signal_rows(self) -> list[SettingRow]:
        before = self.before and self.before.list_settings()
        rows = [
            SettingRow(label, (before[label],) if before else None, (value,))
            for label, value in self.after.list_settings().items()
        ]
        return _drop_empty_rows(rows)

    def list_movement_rows(self) -> list[SettingRow]:
        phases = self.after.phases
        rows = [
            SettingRow(label, None, tuple(", ".join(getattr(phase, name)) or None for phase in phases))
            for name, label in MOVEMENT_LABELS.items()
        ]
        return _drop_empty_rows([*rows, SettingRow("Note", None, tuple(phase.note or None for phase in phases))])

    def list_phase_rows(self) -> list[SettingRow]:
        def list_values(timing: SheetTiming, name: str) -> tuple[Value, ...]:
            return tuple(getattr(phase, name) for phase in timing.phases)

        rows = [
            SettingRow(label, list_values(self.before, name) if self.before else None, list_values(self.after, name))
            for name, label in SETTING_LABELS.items()
            if name != "green_s" or self.after.unit == "Stage"  # A phase's green is its maximum green.
        ]
        return _drop_empty_rows(rows)


def _drop_empty_rows(rows: list[SettingRow]) -> list[SettingRow]:
    return [row for row in rows if any(value is not None for value in (*(row.before or ()), *row.after))]


class ScheduleEntry(NamedTuple):
    days: str
    start: str
    pattern: str


@dataclass(frozen=True, kw_only=True)
class SignalSheet:
    id: str
    name: str
    locked: str
    is_changed: bool
    streets: Mapping[str, str]
    """The street of each approach that has a name."""
    pedestrians: str
    patterns: tuple[Pattern, ...]
    installed_schedule: tuple[ScheduleEntry, ...]

    @property
    def status(self) -> str:
        if self.locked:
            return f"Locked: {self.locked}"
        note = "; runs its installed schedule whenever it has no new pattern" if self.installed_schedule else ""
        return ("Changed" if self.is_changed else "Unchanged") + note


@dataclass(frozen=True)
class Sheet:
    title: str
    signals: tuple[SignalSheet, ...]
    checks: Mapping[str, str]
    """The result of each pattern's check in SUMO, by its name. The name of a single plan's pattern is empty."""
    schedule: tuple[ScheduleEntry, ...] = ()

    def list_notes(self) -> list[str]:
        changed_count = sum(signal.is_changed for signal in self.signals)
        locked_count = sum(bool(signal.locked) for signal in self.signals)
        counts = f"Signals: {len(self.signals)}. Changed: {changed_count}. Locked: {locked_count}."
        is_adaptive = any(pattern.after.steering for signal in self.signals for pattern in signal.patterns)
        return [counts, *([ADAPTIVE_NOTE] if is_adaptive else []), LEGEND]


def describe_indication(letter: str) -> str:
    """SUMO's letter as G (protected), g (permissive), Y, R, RY (red and yellow) or off."""
    return {"G": "G", "g": "g", "y": "Y", "Y": "Y", "u": "RY", "o": "off", "O": "off"}.get(letter, "R")

"""A file of turning counts as records of readings, with an account of what was matched and assumed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from graphtsc.adapters.readers.mapper import FAULT, RecordMapper, convert_rate
from graphtsc.adapters.readers.mapping import FieldMap
from graphtsc.adapters.readers.tables import LocatedRecord
from graphtsc.adapters.readers.turning import periods
from graphtsc.adapters.readers.turning.labels import NAME_LABEL, RIGHT_ON_RED, Label, normalize_text
from graphtsc.adapters.readers.turning.movements import MovementMatcher, UnclearApproachError
from graphtsc.adapters.readers.turning.periods import TimedRow
from graphtsc.adapters.readers.turning.sheets import Section, read_sections
from graphtsc.adapters.readers.turning.streets import SignalIndex, find_intersection_name
from graphtsc.networks.errors import InputError
from graphtsc.networks.naming import name_signal
from graphtsc.networks.readings import InvalidReadingError, Rejection
from graphtsc.networks.roads import Network

DEFAULT_DAY = date(2000, 1, 3)
"""A Monday, for counts without a date."""


class MovementMatch(NamedTuple):
    """Without a network, only `intersection`, `movement` and `detector` are known."""

    intersection: str
    movement: str
    detector: str
    signal: str | None = None
    signal_name: str | None = None
    from_street: str | None = None
    to_street: str | None = None


@dataclass
class Survey:
    mapping: FieldMap
    """For `records`."""
    records: list[LocatedRecord] = field(default_factory=list)
    matches: list[MovementMatch] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(eq=False)
class _Intersection:
    name: str
    signal: str | None
    rows: list[TimedRow] = field(default_factory=list)
    streets: dict[str, list[str]] = field(default_factory=dict)


def read_survey(path: Path, mapping: FieldMap, network: Network | None) -> Survey | None:
    """None if the file has no table of turning counts, or if `mapping` describes another layout."""
    if mapping.columns or (mapping.time, mapping.detector, mapping.count) != ("time", "detector", "count"):
        return None
    sheets = read_sections(path, mapping.decimal)
    return _SurveyBuilder(path, mapping, network).build_survey(sheets) if any(sheets.values()) else None


class _SurveyBuilder:
    def __init__(self, path: Path, mapping: FieldMap, network: Network | None) -> None:
        self._path, self._mapping, self._network = path, mapping, network
        self._index, self._mapper = network and SignalIndex(network), RecordMapper(mapping, None)
        self._layout = self._mapper.get_layout(("count",))
        self._names = {normalize_text(name): value for name, value in mapping.names.items()}
        self._survey = Survey(FieldMap())
        self._intersections: dict[tuple[str | None, str], _Intersection] = {}
        self._identified: dict[tuple[str, ...], _Intersection] = {}
        self._rate_positions: set[str] = set()

    def build_survey(self, sheets: dict[str, list[Section]]) -> Survey:
        survey, sections = self._survey, [section for each in sheets.values() for section in each]
        survey.warnings += [f"sheet {name!r} has no turning counts" for name, each in sheets.items() if not each]
        self._read_sections(sections)
        intersections = [each for each in self._intersections.values() if each.rows]
        if self._index:
            unknown = [self._describe_unknown(each.name, self._index) for each in intersections if not each.signal]
            if not (intersections := [each for each in intersections if each.signal]) and unknown:
                raise InputError(f"{self._path}: {unknown[0]}")
            survey.warnings += [f"{cause}. Its counts are left out" for cause in unknown]
        for intersection in intersections:
            intersection.rows = periods.remove_summaries(intersection.rows)
            self._check_periods(intersection)
        self._align_dates(intersections)
        for intersection in intersections:
            survey.records += self._create_records(intersection)
        if not survey.matches:
            causes = [f"{position}: {each.detail}" for position, each in survey.records if isinstance(each, Rejection)]
            cause = [*causes, *survey.warnings[::-1], "it has only totals, or no traffic"][0]
            raise InputError(f"{self._path}: has no usable turning counts: {cause}")
        return survey

    def _read_sections(self, sections: Sequence[Section]) -> None:
        texts = {title for section in sections for title in section.titles}
        texts |= {text for section in sections for row in section.rows for text in row.keys.values()}
        day_first, days, owners = self._mapping.day_first, dict[Section, date | None](), dict[Section, _Intersection]()
        day_first = periods.find_date_order(texts) if day_first is None else day_first
        for section in sections:
            groups: dict[_Intersection, list[TimedRow]] = defaultdict(list)
            for row in section.rows:
                if not row.intersection and section not in owners:
                    owners[section] = self._identify_section(section, owners)
                owner = self._identify_cells(row.intersection) if row.intersection else owners[section]
                try:
                    if section not in days:
                        day = periods.find_date(section.titles, day_first) or days.get(section.previous or section)
                        days[section] = day or periods.find_date([section.sheet], day_first)
                    previous = next((each for each in reversed(groups[owner]) if each.rank < 2), None)
                    if timed := periods.parse_row_period(row, section, days[section], day_first, previous):
                        groups[owner].append(timed)
                except InvalidReadingError as error:
                    self._reject_row(row.position, error)
                self._rate_positions.update([row.position] * section.columns.is_rate)
            gaps_s = {owner: periods.find_modal_gap_s(rows) for owner, rows in groups.items()}
            shared_gap_s = min(filter(None, gaps_s.values()), default=None)
            for heading in section.columns.unclear_headings:
                self._add_warning(f"the column {heading!r} is not one movement, and is left out")
            for owner, rows in groups.items():
                owner.rows += periods.fill_durations(rows, gaps_s[owner] or shared_gap_s, self._mapping.interval_s)
                owner.streets = section.columns.streets | owner.streets

    def _reject_row(self, position: str, error: InvalidReadingError) -> None:
        if error.rejection.reason.startswith("ambiguous"):
            raise InputError(f"{self._path}, {position}: {error}") from None
        self._survey.records.append((position, error.rejection))

    def _identify_cells(self, cells: tuple[str, ...]) -> _Intersection:
        if cells not in self._identified:
            name = " & ".join(cells)
            self._identified[cells] = self._get_intersection(name, self._find_signal(name, cells))
        return self._identified[cells]

    def _identify_section(self, section: Section, owners: dict[Section, _Intersection]) -> _Intersection:
        """By its titles, or else as the section above it, or else by the name of its worksheet or file."""
        name = find_intersection_name(section.titles)
        signal = self._find_signal(name or section.sheet or self._path.stem, section.titles, are_titles=True)
        if not signal and not name and section.previous in owners:
            return owners[section.previous]
        fallback = section.sheet or self._path.stem
        if not signal and not section.previous:
            signal = self._find_signal(fallback, [fallback])
            if name and signal and signal.isdecimal() and normalize_text(NAME_LABEL.sub("", fallback)) == signal:
                signal = None  # A sheet's number must not override a title that names an unknown intersection.
        elif signal and not name and self._network:
            name = name_signal(self._network, signal)
        return self._get_intersection(name or fallback, signal)

    def _get_intersection(self, name: str, signal: str | None) -> _Intersection:
        key = signal, "" if signal else normalize_text(name)
        return self._intersections.setdefault(key, _Intersection(name, signal))

    def _find_signal(self, name: str, texts: Sequence[str], *, are_titles: bool = False) -> str | None:
        if not self._index:
            return None
        alias = next((self._names[key] for key in map(normalize_text, (name, *texts)) if key in self._names), None)
        if len(signals := self._index.find_signals([alias] if alias else texts, are_titles=are_titles)) > 1:
            raise InputError(
                f"{self._path}: {name!r} could be {len(signals)} signals: {self._index.describe_signals(signals)}. "
                "Add a third street or the signal's id to the name, or give the id in a mapping's [names]"
            )
        return signals[0] if signals else None

    def _describe_unknown(self, name: str, index: SignalIndex) -> str:
        cause = f"{name!r} is not the id or the streets of a signal"
        if suggestions := index.suggest_signals([name]):
            return f"{cause}. The nearest: {index.describe_signals(suggestions)}"
        return f"{cause}, such as {index.describe_signals([*self._network.signals][:2] if self._network else [])}"

    def _check_periods(self, intersection: _Intersection) -> None:
        for row in intersection.rows:
            if row.duration_s is None:
                cause = "has one interval and no duration: write it as 07:00-08:00, or give --interval SECONDS"
                raise InputError(f"{self._path}, {row.row.position}: {cause}")
        for start_s, duration_s in sorted({(r.start_s, r.duration_s or 0) for r in intersection.rows if r.rank == 3}):
            self._add_warning(
                f"counts without a time are taken as {duration_s / 60:g} minutes from {start_s // 3600:02.0f}:00"
            )
        if any(row.is_shifted for row in intersection.rows):
            self._add_warning("afternoon times without AM or PM, such as 4:15, are read on a 12-hour clock")

    def _add_warning(self, warning: str) -> None:
        self._survey.warnings += [] if warning in self._survey.warnings else [warning]

    def _align_dates(self, intersections: Sequence[_Intersection]) -> None:
        """Intersections that were each counted on one day, of one type, describe the same typical day."""
        own_days = [{row.day for row in each.rows if row.day} for each in intersections]
        days = set[date]().union(*own_days)
        first = min(days, default=self._mapping.day if self._mapping.day != FieldMap().day else DEFAULT_DAY)
        is_aligned = max(map(len, own_days), default=0) == 1 < len(days) and len({d.weekday() < 5 for d in days}) == 1
        if is_aligned:
            self._add_warning(f"the intersections were counted on {len(days)} days, and are all taken as {first}")
        for each, own in zip(intersections, own_days, strict=True):
            each.rows = [
                replace(row, day=first if is_aligned else row.day or min(own, default=first)) for row in each.rows
            ]

    def _create_records(self, intersection: _Intersection) -> Iterator[LocatedRecord]:
        counts = [self._parse_counts(row) for row in intersection.rows]
        labels = list(dict.fromkeys(label for each in counts for label in each))
        active = [label for label in labels if any(each.get(label) for each in counts)]
        detectors = self._match_detectors(intersection, labels, active) if active else {}
        # Where each row holds one movement, the terms of a sum come from several rows.
        merged: dict[tuple[object, ...], list[tuple[TimedRow, dict[Label, float | None]]]] = defaultdict(list)
        for row, values in zip(intersection.rows, counts, strict=True):
            group = merged[row.day, row.start_s, row.duration_s]
            if group and group[-1][1].keys().isdisjoint(values):
                group[-1][1].update(values)
            else:
                group.append((row, values))
        for row, values in (each for group in merged.values() for each in group):
            start = datetime.combine(row.day or DEFAULT_DAY, time()) + timedelta(seconds=row.start_s)
            record = {"time": start.isoformat(), "duration": row.duration_s}
            for detector, terms in detectors.items():
                if all(label in values for label in terms):
                    known = [value for label in terms if (value := values[label]) is not None]
                    on_red = (values.get(Label(each.approach, RIGHT_ON_RED)) for each in terms if each.turn == "R")
                    count = sum(known) + sum(filter(None, on_red)) if len(known) == len(terms) else None
                    yield row.row.position, record | {"detector": detector, "count": count}

    def _parse_counts(self, row: TimedRow) -> dict[Label, float | None]:
        counts: dict[Label, float | None] = {}
        is_rate = self._mapping.count_unit == "veh/h" or row.row.position in self._rate_positions
        for label, text in row.row.counts.items():
            try:
                count = None if text == "*" else self._mapper.parse_count({"count": text}, self._layout)
            except InvalidReadingError as error:
                self._reject_row(f"{row.row.position}, {label.approach}{label.turn}", error)
                continue
            count = None if count == FAULT else count
            counts[label._replace(rest="")] = convert_rate(count, row.duration_s or 0) if count and is_rate else count
        return counts

    def _match_detectors(
        self, intersection: _Intersection, labels: Sequence[Label], active: Sequence[Label]
    ) -> dict[str, list[Label]]:
        """Each detector with the labels whose counts it sums."""
        name, signal, network = intersection.name, intersection.signal, self._network
        labels, active = ([label for label in each if label.turn != RIGHT_ON_RED] for each in (labels, active))
        if not network or not signal:
            own = {f"{name[:200]} {label.approach}{label.turn}": [label] for label in labels}
            self._survey.matches += [MovementMatch(name, "".join(terms[0]), key) for key, terms in own.items()]
            return own
        aliases = {each.approach: self._names.get(normalize_text(f"{name} {each.approach}")) for each in labels}
        streets = intersection.streets | {direction: [alias] for direction, alias in aliases.items() if alias}
        matcher = MovementMatcher(network, signal)
        try:
            movements = matcher.match_labels(labels, active, streets)
        except UnclearApproachError as error:
            direction, candidates = error.args
            raise InputError(
                f"{self._path}: {direction} at {name!r} could be several of its approaches: {candidates}. Write the "
                f'street\'s name above its columns, or add "{name} {direction}" = "STREET" to a mapping\'s [names]'
            ) from None
        self._survey.warnings += [f"at {name!r}, {note}" for note in matcher.notes]
        for (edge, target), terms in sorted(movements.items(), key=lambda item: labels.index(item[1][0])):
            ends = network.edges[edge].name or edge, network.edges[target].name or target
            movement = "+".join(map("".join, terms))
            match = MovementMatch(name, movement, f"{edge}>{target}", signal, name_signal(network, signal), *ends)
            self._survey.matches.append(match)
        return {f"{edge}>{target}": terms for (edge, target), terms in movements.items()}

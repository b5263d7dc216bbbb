"""A file of readings, sorted by time on disk so that it is never held in memory.

Every command reads files through `Recording`, so all of them use and reject the same rows.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path

import numpy as np

from graphtsc.adapters.readers import cleaning, events, headers, records
from graphtsc.adapters.readers.mapper import RecordMapper, convert_rate, fill_template
from graphtsc.adapters.readers.mapping import EventCodes, FieldMap, find_preset, list_template_fields
from graphtsc.adapters.readers.row_loader import DateOrderNeededError, RowLoader, pack_rows
from graphtsc.adapters.readers.row_store import MEASURES, Rows, RowStore, sort_rows
from graphtsc.adapters.readers.tables import LocatedRecord, MissingHeaderError, TableBlock
from graphtsc.adapters.readers.times import TIME_RANGE, is_day_first
from graphtsc.adapters.readers.turning.survey import MovementMatch, read_survey
from graphtsc.adapters.readers.workbooks import is_workbook
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import MAX_INTERVAL_S, InvalidReadingError, Reading, Rejection
from graphtsc.networks.roads import Network


class Recording:
    def __init__(
        self,
        path: Path,
        mapping: FieldMap | None,
        zone: tzinfo | None,
        interval_s: float | None = None,
        network: Network | None = None,
    ) -> None:
        """Without a `mapping`, the preset whose fields the file has is used. Turning counts need the `network`."""
        self.path, self._configured_zone = path, zone
        self.warnings: list[str] = []
        """What was assumed about the file, or left out of it."""
        self.matches: list[MovementMatch] = []
        """For turning counts: the network's movement for each column."""
        try:
            self.mapping = self._choose_mapping(mapping).with_interval(interval_s)
        except MissingHeaderError:
            if not (survey := read_survey(path, (mapping or FieldMap()).with_interval(interval_s), network)):
                raise
            self.mapping, self.warnings, self.matches = survey.mapping, survey.warnings, survey.matches
            self._load_rows(survey.records)
        else:
            self._load_file()
        self.zone: tzinfo = zone or self._get_first_offset()
        if self.mapping.events:
            self._aggregate_events(self.mapping.events)
        self._clean_rows()
        self._compute_totals()
        occupancies = [occupancy or 0 for _, _, _, occupancy, _ in self._totals]
        if is_workbook(path) and self.mapping.occupancy_unit == "percent" and 0 < max(occupancies) <= 1:
            self.warnings.append(
                f"{path.name} has no mean occupancy over 1%. "
                'If its cells are formatted as percentages, set occupancy_unit = "fraction" in a mapping'
            )

    def __iter__(self) -> Iterator[Reading]:
        return self.read_period(-math.inf, math.inf)

    def read_period(self, start_s: float, end_s: float) -> Iterator[Reading]:
        """The readings that overlap the period, by time and detector."""
        last_s, time = None, datetime.fromtimestamp(0, self.zone)
        for rows in self._store.read_chunks(start_s - MAX_INTERVAL_S, end_s):
            rows = rows.compress(rows["time"] + rows["duration"] > start_s)
            for part in np.split(rows, range(4096, len(rows), 4096)):
                measures = (np.where(np.isnan(part[name]), None, part[name]).tolist() for name in MEASURES)  # type: ignore[call-overload]
                for time_s, index, *rest in zip(
                    part["time"].tolist(), part["detector"].tolist(), *measures, strict=True
                ):
                    if time_s != last_s:
                        last_s, time = time_s, datetime.fromtimestamp(time_s, self.zone)
                    yield Reading(time, self.names[index], *rest)

    def read_chunks(self) -> Iterator[Rows]:
        """The readings as arrays, by time and detector. Their `detector` is an index into `names`."""
        return self._store.read_chunks()

    def get_detector_totals(self) -> list[tuple[str, int, float | None, float | None, float]]:
        """For each detector: its readings with data, its vehicles, its mean occupancy and its interval."""
        return self._totals

    def get_mean_flows_vph(self) -> dict[str, float]:
        return self._mean_flows_vph

    def _get_first_offset(self) -> timezone:
        return timezone(timedelta(seconds=int(next(self._store.read_chunks())["offset"][0])))

    def _choose_mapping(self, mapping: FieldMap | None) -> FieldMap:
        for location, record in records.read_records(self.path, mapping):
            if not isinstance(record, Rejection):
                if headers.find_missing_fields(record, mapping) and not (mapping and mapping.columns):
                    raise headers.build_missing_fields_error(f"{self.path}, {location}", record, mapping)
                mapping = mapping or find_preset(headers.add_unitless_names(record)) or FieldMap()
                try:
                    return mapping if mapping.start else mapping.resolve_fields(record)
                except InvalidReadingError as error:
                    raise InputError(f"{self.path}, {location}: {error}") from None
        return mapping or FieldMap()

    def _load_file(self) -> None:
        if self.mapping.time_is_range is None:
            self.mapping = self.mapping.model_copy(update={"time_is_range": self._detect_time_ranges()})
        try:
            self._load_rows(records.read_parts(self.path, self.mapping))
        except DateOrderNeededError as error:
            self.mapping = self.mapping.model_copy(update={"day_first": self._detect_date_order(str(error))})
            self._load_rows(records.read_parts(self.path, self.mapping))

    def _load_rows(self, parts: Iterable[TableBlock | LocatedRecord]) -> None:
        loader = RowLoader(self.path, RecordMapper(self.mapping, self._configured_zone, infers_durations=True))
        self._trend = 0

        def track_order(rows: Rows) -> Rows:
            self._trend += int(np.sign(np.diff(rows["time"])).sum())
            return rows

        self._store = RowStore(map(track_order, loader.load_rows(parts)))
        self.names, self.rejections = list(loader.indices), loader.rejections
        if not self._store.row_count:
            first = self.rejections.first_detail
            raise InputError(f"{self.path}: has no usable readings{first and '; '}{first}")

    def _aggregate_events(self, codes: EventCodes) -> None:
        # Events with equal timestamps keep the file's order, which is reversed in a file with the newest first.
        chunks = (sort_rows(rows[:: -1 if self._trend < 0 else 1], "time") for rows in self._store.read_chunks())
        log = (event for rows in chunks for event in rows[["time", "detector", "count"]].tolist())
        readings = events.aggregate_events(log, len(self.names), codes, self.mapping.interval_s or 60)
        self._store = RowStore(pack_rows((*reading, 0) for reading in readings))

    def _clean_rows(self) -> None:
        """Also numbers the detectors in the order of their names."""
        chunks = self._infer_durations() if self._store.lacks_durations else self._store.read_chunks()
        ranks = np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))
        self.names = sorted(self.names)

        def renumber_detectors(rows: Rows) -> Rows:
            rows["detector"] = ranks[rows["detector"]]
            return rows

        try:
            chunks = map(renumber_detectors, chunks)
            self._store = RowStore(cleaning.remove_duplicates(chunks, self.names, self.zone, self.rejections))
        except InvalidReadingError as error:
            raise InputError(f"{self.path}: {error}") from None
        if not self.matches:  # A survey's times are typed, and may differ between intersections.
            self._store = cleaning.remove_wrong_clocks(self._store, self.names, self.zone, self.rejections)
        if not self._configured_zone and self.rejections.counts["wrong clock"] and not self.mapping.events:
            self.zone = self._get_first_offset()

    def _compute_totals(self) -> None:
        sums, intervals_s = np.zeros((5, len(self.names))), np.zeros(len(self.names))
        self.reading_count = self._store.row_count
        data_span_s, full_span_s = [math.inf, -math.inf], [math.inf, -math.inf]
        for rows in self._store.read_chunks():
            detectors, durations_s = rows["detector"].astype(np.int64), rows["duration"].copy()
            has_count, has_occupancy = ~np.isnan(rows["count"]), ~np.isnan(rows["occupancy"])
            terms = has_count, rows["count"], has_count * durations_s, has_occupancy, rows["occupancy"]
            sums += [np.bincount(detectors, np.fmax(term, 0.0), len(self.names)) for term in terms]
            np.maximum.at(intervals_s, detectors, durations_s)
            for span_s, mask in ((data_span_s, has_count), (full_span_s, True)):
                span_s[0] = float(rows["time"].min(initial=span_s[0], where=mask))
                span_s[1] = float((rows["time"] + durations_s).max(initial=span_s[1], where=mask))
        # A table with a column for each period of the day may be blank outside a short survey.
        self.begin_s, self.end_s = data_span_s if sums[0].any() else full_span_s
        self._totals: list[tuple[str, int, float | None, float | None, float]] = []
        self._mean_flows_vph: dict[str, float] = {}
        for name, totals, interval_s in zip(self.names, sums.T.tolist(), intervals_s.tolist(), strict=True):
            count, vehicles, observed_s, occupancy_count, occupancy_sum = totals
            if interval_s:
                occupancy = occupancy_sum / occupancy_count if occupancy_count else None
                self._totals.append((name, int(count), vehicles if count else None, occupancy, interval_s))
            if count:
                self._mean_flows_vph[name] = 3600 * vehicles / observed_s
        self.detectors = [name for name, *_ in self._totals]

    def _read_time_texts(self) -> Iterator[str]:
        mapper = RecordMapper(self.mapping, None)
        for _, record in records.read_records(self.path, self.mapping):
            with suppress(InvalidReadingError):
                for unpivoted in [] if isinstance(record, Rejection) else mapper.unpivot_record(record):
                    yield fill_template(self.mapping.time, unpivoted)

    def _detect_time_ranges(self) -> bool | None:
        """In "06:45-07:00", an end time changes with the start and a UTC offset does not. None if that is not shown."""
        first = None
        for result in map(TIME_RANGE.fullmatch, self._read_time_texts()):
            if not (first := first or result):
                return None
            if result and result["start"] != first["start"]:
                return result["end"] != first["end"]
        return None

    def _detect_date_order(self, message: str) -> bool:
        """Whether the day is first. A date whose day is above 12 determines the order for the whole file."""
        mapping, orders = self.mapping, set[bool | None]()
        for part in records.read_parts(self.path, mapping):
            if not isinstance(part, TableBlock) or mapping.extract:
                orders = set(map(is_day_first, self._read_time_texts()))
                break
            columns = [
                part.get_column(part.fields.index(name))
                for name in list_template_fields(mapping.time)
                if name in part.fields
            ]
            orders.update(map(is_day_first, set().union(part.headings if mapping.columns else (), *columns)))
        if len(orders - {None}) != 1:
            raise InputError(message)
        return True in orders

    def _infer_durations(self) -> Iterator[Rows]:
        """The chunks, in which a reading without a duration has the mode of its detector's gaps between readings."""
        if (gaps_s := cleaning.find_modal_gaps_s(self._store.read_chunks(), len(self.names))) is None:
            raise InputError(f"{self.path}: has one interval and no duration: give --interval SECONDS")

        def fill_durations(rows: Rows) -> Rows:
            is_missing, durations_s = np.isnan(rows["duration"]), gaps_s[rows["detector"]]
            np.copyto(rows["duration"], durations_s, where=is_missing)
            if self.mapping.time_is_end:
                rows["time"] -= durations_s * is_missing
            if self.mapping.count_unit == "veh/h":
                np.copyto(rows["count"], convert_rate(rows["count"], durations_s), where=is_missing)
            return rows

        chunks = map(fill_durations, self._store.read_chunks())
        return RowStore(chunks).read_chunks() if self.mapping.time_is_end else chunks

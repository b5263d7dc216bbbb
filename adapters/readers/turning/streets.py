"""The signal that a text names, by its id or by two of its streets."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from graphtsc.adapters.readers.turning.labels import NAME_LABEL, normalize_text, parse_label
from graphtsc.adapters.readers.turning.periods import CLOCK, DATE
from graphtsc.networks.naming import name_signal
from graphtsc.networks.roads import Network

_CONNECTOR = r"[&@/\\+×]|\s(?:and|at|x|và|va|giao)\s"
_SEPARATOR = re.compile(rf"{_CONNECTOR}|[,;:|()\[\]\n_\N{{EN DASH}}\N{{EM DASH}}]|\s-|-\s", re.IGNORECASE)
_PAIR = re.compile(rf"[^\W\d]{{2}}.*(?:{_CONNECTOR}).*[^\W\d]{{2}}", re.IGNORECASE)
_KINDS = (
    "street st str strasse,avenue ave av,road rd,boulevard blvd,drive dr,lane ln,highway hwy,parkway pkwy,place pl,"
    "court ct,terrace ter,square sq,way"
)
_OTHER_WORDS = (
    "north n,south s,east e,west w,northeast ne,northwest nw,southeast se,southwest sw,mount mt,"
    "1st first,2nd second,3rd third,4th fourth,5th fifth,6th sixth,7th seventh,8th eighth,9th ninth,10th tenth"
)
_ABBREVIATIONS = {
    short: word for word, *rest in map(str.split, f"{_KINDS},{_OTHER_WORDS}".split(",")) for short in rest
}
_SUFFIXES = {spellings.split()[0] for spellings in _KINDS.split(",")}
_PREFIXES = {"pho", "duong", "p", "d", "via", "viale", "rue", "calle", "avenida"}
_SIDES = {"north", "south", "east", "west", "northeast", "northwest", "southeast", "southwest"}
MAX_CANDIDATES = 5


class _Name(NamedTuple):
    """A street's name. Two are equivalent if they differ only in parts that one of them omits."""

    core: str
    kind: str
    side: str

    def is_equivalent(self, other: _Name) -> bool:
        return self.core == other.core and all(
            not a or not b or a == b for a, b in zip(self[1:], other[1:], strict=True)
        )


@lru_cache(4096)
def _parse_names(text: str) -> tuple[_Name, ...]:
    names = []
    for part in _SEPARATOR.split(DATE.sub(",", text)):
        part = re.sub(r"(?<=\w{3})(?:strasse|str)\b", " str", normalize_text(part))
        words, kind, side = [_ABBREVIATIONS.get(word, word) for word in part.split()], "", ""
        while len(words) > 1 and words[0] in _PREFIXES and words[1] not in _SUFFIXES:
            del words[0]
        if len(words) > 1 and words[-1] in _SIDES:
            side = words.pop()
        if len(words) > 1 and words[-1] in _SUFFIXES:
            kind = words.pop()
        if len(words) > 1 and words[0] in _SIDES:
            side = words.pop(0)
        names += [_Name("".join(words), kind, side)] if words else []
    return tuple(names)


def _list_names(texts: Iterable[str]) -> list[_Name]:
    """Each text is also read without a label such as "Intersection", without an approach, and split at hyphens."""
    variants = ((text, NAME_LABEL.sub(",", text), parse_label(text).rest, text.replace("-", ",")) for text in texts)
    return [name for each in variants for text in each for name in _parse_names(text)]


def mentions_street(texts: Iterable[str], street: str) -> bool:
    return _contains_street(_list_names(texts), street)


def _contains_street(names: Sequence[_Name], street: str) -> bool:
    parts = _parse_names(street)
    return bool(parts) and all(any(map(part.is_equivalent, names)) for part in parts)


def find_intersection_name(titles: Sequence[str]) -> str | None:
    """The title that appears to name an intersection, whether or not the network has it."""
    for title, following in zip(titles, [*titles[1:], ""], strict=False):
        label = NAME_LABEL.match(title)
        if label and (name := title[label.end() :] or following) and (":" in label[0] or len(name.split()) == 1):
            return name
    cleaned = (DATE.sub("", title).rpartition(": ")[2].strip(" ,-") for title in titles if not CLOCK.search(title))
    return next((title for title in cleaned if _PAIR.search(title)), None)


class SignalIndex:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._streets: dict[str, set[str]] = defaultdict(set)
        """Of each signal, including those that only leave it."""
        self._signals: dict[str, set[str]] = defaultdict(set)
        """By the core of a street's name."""
        for (source, target), connections in network.movements.items():
            for signal in {connection.signal for connection in connections if connection.signal}:
                for street in filter(_parse_names, (network.edges[source].name, network.edges[target].name)):
                    self._streets[signal].add(street)
                    self._signals[_parse_names(street)[0].core].add(signal)
        self._ids = {signal.casefold(): signal for signal in network.signals} | {s: s for s in network.signals}

    def find_signals(self, texts: Sequence[str], *, are_titles: bool) -> list[str]:
        """Those with the most of the named streets, if that is two or more. An id decides a tie, or stands alone."""
        names = _list_names(texts)
        counts = {
            signal: len({_parse_names(s)[0][:2] for s in self._streets[signal] if _contains_street(names, s)})
            for signal in set[str]().union(*(self._signals.get(name.core, ()) for name in names))
        }
        most = max([2, *counts.values()])
        by_streets = {signal for signal, count in counts.items() if count == most}
        by_id, name = self._find_ids(texts), find_intersection_name(texts)
        stated = self._find_ids([name] if name else [])

        def is_reliable(signal: str) -> bool:
            """A number among titles may be a page's, and one beside other streets may be the agency's own code."""
            is_plausible = (len(texts) == 1 or not are_titles) and not (name and self._streets[signal])
            return not signal.isdecimal() or signal in counts or signal in stated or is_plausible

        by_id = set(filter(is_reliable, by_id))
        return sorted(by_streets & by_id or by_streets or by_id)

    def _find_ids(self, texts: Sequence[str]) -> set[str]:
        unlabelled = (NAME_LABEL.sub(",", DATE.sub(",", text)) for text in texts)
        parts = {*texts, *(part.strip() for text in unlabelled for part in re.split(r"[():,]| - ", text))}
        return {signal for part in parts if (signal := self._ids.get(part) or self._ids.get(part.casefold()))}

    def suggest_signals(self, texts: Sequence[str]) -> list[str]:
        """Those with the most streets whose names resemble the named ones."""
        scores: dict[str, float] = defaultdict(float)
        for core in {name.core for name in _list_names(texts)}:
            for match in difflib.get_close_matches(core, self._signals, 3, 0.75):
                for signal in self._signals[match]:
                    scores[signal] += difflib.SequenceMatcher(None, core, match).ratio()
        return sorted(scores, key=lambda signal: (-scores[signal], signal))[:3]

    def describe_signals(self, signals: Sequence[str]) -> str:
        names = (name_signal(self._network, signal) for signal in signals[:MAX_CANDIDATES])
        return ", ".join(
            name if name == signal or name.endswith(f"({signal})") else f"{name} ({signal})"
            for signal, name in zip(signals, names, strict=False)
        )

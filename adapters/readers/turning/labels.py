"""The labels of approaches and turns, such as "NBL", "Northbound Thru" and "From North"."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

MAX_LABEL_LENGTH = 200
_POINTS = {"north": "N", "south": "S", "east": "E", "west": "W"}
_POINT = r"(?:north|south) ?(?:east|west)|north|south|east|west|[ns][ew]|[nsew]"
_DIRECTION = re.compile(
    rf"\b(?:(?P<heading>{_POINT}) ?(?:bound|b)(?: approach)?|from (?:the )?(?P<origin>{_POINT})"
    rf"|(?P<leg>{_POINT}) (?:leg|approach|arm))\b|^(?P<diagonal>[ns][ew])\b"
)
_CODE = re.compile(r"([nsew]b|[ns][ew]b?)(\d?) ?([ltru]\d?|lt|rt|th|ut)")
_TURN_SPELLINGS = {
    "L": "l,lt,left,re trai,trai",
    "T": "t,th,thr,thru,through,straight,ahead,straight ahead,di thang,thang",
    "R": "r,rt,rgt,rght,right,re phai,phai",
    "U": "u,ut,u trn,u tn,uturn,uturns,quay dau",
}
_TURNS = {spelling: turn for turn, spellings in _TURN_SPELLINGS.items() for spelling in spellings.split(",")}
_TURN = re.compile(
    r"(?:(?P<hard>hard|sharp) |(?P<bear>bear|slight|half) )?(?P<turn>.+?)(?: turns?)? ?(?P<number>[2-9])?"
)
_UNIT = re.compile(r" (?:volume|vol|count|veh h|vph|veh|vehicles|pcu h|pcu)$")
_RIGHT_ON_RED = re.compile(r"rtor|right (?:turns? )?on red")
RIGHT_ON_RED = "R on red"
NAME_LABEL = re.compile(
    r"\b(?:intersection|int|signal|junction|location|site|node|nút giao|ngã tư|ngã ba)"
    r"(?: ?(?:id|name|no|number|of)\b)?\b[\s:#.]*",
    re.IGNORECASE,
)
"""What precedes an intersection's name in a title."""


class Label(NamedTuple):
    """Either part may be empty. Text that is not a label has neither."""

    approach: str = ""
    """The direction of travel, as in `NamedMovement`."""
    turn: str = ""
    """As in `NamedMovement`, or with "hard" or "bear" after it, or `RIGHT_ON_RED`."""
    rest: str = ""
    """The other words beside an approach, such as a street's name or "peds"."""


def normalize_text(text: str) -> str:
    """Lower-case words without diacritics or punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("đ", "d").replace("'", ""))
    return " ".join(re.findall(r"[^\W_]+", "".join(char for char in letters if not unicodedata.combining(char))))


@lru_cache(4096)
def parse_label(cell: str) -> Label:
    if len(cell) > MAX_LABEL_LENGTH or "%" in cell:
        return Label()
    text = _UNIT.sub("", normalize_text(cell))
    if (code := _CODE.fullmatch(text)) and (text != "set" or cell.isupper()):
        return Label(code[1][:2].upper() + code[2], _parse_turn(code[3]))
    if not (match := _DIRECTION.search(text)):
        return Label(turn=_parse_turn(text))
    point = re.sub("north|south|east|west", lambda word: _POINTS[word[0]], match[match.lastgroup or 0])
    point = point.replace(" ", "").upper()
    if match["origin"] or match["leg"]:
        point = point.translate(str.maketrans("NSEW", "SNWE"))
    rest = f"{text[: match.start()]} {text[match.end() :]}".strip()
    turn = _parse_turn(rest)
    return Label(point.ljust(2, "B"), turn, "" if turn else rest)


def has_turn_word(cell: str) -> bool:
    return any(len(word) > 1 and (word in _TURNS or _CODE.fullmatch(word)) for word in normalize_text(cell).split())


def is_compass_point(cell: str) -> bool:
    """Such a cell, as "North", could be a leg or a direction of travel."""
    return bool(re.fullmatch(_POINT, normalize_text(cell[:MAX_LABEL_LENGTH])))


def _parse_turn(text: str) -> str:
    if _RIGHT_ON_RED.fullmatch(text):
        return RIGHT_ON_RED
    if not (match := _TURN.fullmatch(text)) or match["turn"] not in _TURNS:
        return ""
    return _TURNS[match["turn"]] + (" hard" if match["hard"] else " bear" if match["bear"] else match["number"] or "")

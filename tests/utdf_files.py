"""Generated UTDF files: corridors and grids of simulated NEMA signals, for any test that needs them.

    config = import_corridor(tmp_path, signal_count=3)

For a special case, edit the `Intersection` values of `build_grid` and pass them to `write_utdf_file`.
"""

import csv
import math
from dataclasses import dataclass, field
from pathlib import Path

from graphtsc.twin.api.utdf import import_utdf

BEARINGS = {"NB": 0, "SB": 180, "EB": 90, "WB": 270, "NE": 45, "NW": 315, "SE": 135, "SW": 225}
TURNS = {"U": 180, "L2": -135, "L": -90, "T": 0, "R": 90, "R2": 135}
SIGNAL, EXTERNAL, BEND, UNSIGNALLED, ROUNDABOUT = range(5)
STANDARD_BRP = dict(enumerate((111, 112, 211, 212, 121, 122, 221, 222), 1))
STANDARD_SPLITS_S = dict(enumerate((15, 40, 13, 22) * 2, 1))
STANDARD_PHASES = {"EB": (5, 2), "WB": (1, 6), "NB": (3, 8), "SB": (7, 4)}
"""The left turn's phase and the through phase."""


@dataclass
class Intersection:
    """Distances are in feet. `lanes` and `phases` hold UTDF records by column, such as `lanes["NBL"]["Volume"]`."""

    x: float
    y: float
    type: int = EXTERNAL
    upstream: dict = field(default_factory=dict)
    lanes: dict = field(default_factory=dict)
    timeplan: dict = field(default_factory=dict)
    phases: dict = field(default_factory=dict)


def build_phases(splits_s=STANDARD_SPLITS_S, positions=STANDARD_BRP):
    return {
        f"D{number}": {"BRP": positions[number], "MinGreen": 5, "MaxGreen": split_s - 5, "VehExt": 2.5}
        | {"Yellow": 3.6, "AllRed": 1.4, "Recall": int(number in (2, 6)), "InhibitMax": 1}
        | ({"Walk": 5, "DontWalk": 10} if number in (2, 4, 6, 8) else {})
        for number, split_s in splits_s.items()
    }


def add_movements(node):
    """Eastbound and westbound are the main street. Each approach has a left-turn bay and a shared right turn."""
    exits = {(BEARINGS[approach] + 180) % 360: upstream for approach, upstream in node.upstream.items()}
    node.lanes = {}
    for approach, upstream in node.upstream.items():
        is_main, (left_phase, through_phase) = approach in ("EB", "WB"), STANDARD_PHASES[approach]
        turns = {
            "L": {"Lanes": 1, "Storage": 150, "StLanes": 1, "Phase1": left_phase, "Volume": 50},
            "T": {"Lanes": 1 + is_main, "Shared": 2, "Phase1": through_phase, "Volume": 500 if is_main else 120},
            "R": {"Lanes": 0, "Volume": 50},
        }
        for turn, records in turns.items():
            if destination := exits.get((BEARINGS[approach] + TURNS[turn]) % 360):
                node.lanes[approach + turn] = {"Up Node": upstream, "Dest Node": destination} | records


def build_grid(column_count, row_count=1, spacing_ft=1200):
    """Coordinated eight-phase signals with a 90 s cycle, numbered from 1 by rows. External nodes start at 1001."""
    cells = [(column, row) for row in range(row_count) for column in range(column_count)]
    ids = {cell: index for index, cell in enumerate(cells, 1)}
    nodes = {ids[cell]: Intersection(cell[0] * spacing_ft, cell[1] * spacing_ft, SIGNAL) for cell in cells}
    for column, row in cells:
        node = nodes[name := ids[column, row]]
        for approach, (dx, dy) in {"NB": (0, -1), "SB": (0, 1), "EB": (-1, 0), "WB": (1, 0)}.items():
            if not (upstream := ids.get((column + dx, row + dy))):
                upstream = 1001 + len(nodes) - len(cells)
                nodes[upstream] = Intersection(node.x + dx * spacing_ft * 0.6, node.y + dy * spacing_ft * 0.6)
            node.upstream[approach] = upstream
        add_movements(node)
        node.timeplan = {"Control Type": 3, "Cycle Length": 90, "Referenced To": 3, "Reference Phase": 206}
        node.timeplan |= {"Offset": 17 * name % 90, "Node 0": name}
        node.phases = build_phases()
    return nodes


def write_utdf_file(path, nodes, is_metric=False):
    """`is_metric` converts coordinates, distances, bays and speeds."""
    unit, speed = (0.3048, 35 * 1.609344) if is_metric else (1, 35)
    links, lanes = {}, {}
    for name, node in nodes.items():
        links[name] = {
            approach: {"Up ID": upstream, "Speed": speed}
            | {"Name": "Main Street" if approach in ("EB", "WB") else f"Avenue {round(node.x / 100)}"}
            | {"Distance": round(unit * math.dist((node.x, node.y), (nodes[upstream].x, nodes[upstream].y)), 2)}
            for approach, upstream in node.upstream.items()
        }
        lanes[name] = {
            column: records | ({"Storage": unit * records["Storage"]} if "Storage" in records else {})
            for column, records in node.lanes.items()
        }
    rows = [["[Network]"], ["Network Settings"], ["RECORDNAME", "DATA"], ["UTDFVERSION", 8], ["Metric", int(is_metric)]]
    rows += [[], ["[Nodes]"], ["Node Data"], ["INTID", "TYPE", "X", "Y", "Z"]]
    rows += [[name, node.type, round(node.x * unit, 2), round(node.y * unit, 2), 0] for name, node in nodes.items()]
    rows += _format_section("Links", BEARINGS, links)
    rows += _format_section("Lanes", [approach + turn for approach in BEARINGS for turn in TURNS], lanes)
    rows += _format_section("Timeplans", ["DATA"], {name: {"DATA": node.timeplan} for name, node in nodes.items()})
    phases = {name: node.phases for name, node in nodes.items()}
    rows += _format_section("Phases", [f"D{number}" for number in range(1, 17)], phases)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return Path(path)


def _format_section(title, columns, tables):
    columns = [column for column in columns if any(column in table for table in tables.values())]
    rows = [[], [f"[{title}]"], [f"{title} Data"], ["RECORDNAME", "INTID", *columns]]
    for name, table in tables.items():
        for record in dict.fromkeys(record for records in table.values() for record in records):
            rows.append([record, name, *(table.get(column, {}).get(record, "") for column in columns)])
    return rows


def import_corridor(directory, signal_count=3):
    """The `.sumocfg` of an east-west corridor with the signals "1" to `signal_count`, and an hour of demand."""
    source = write_utdf_file(Path(directory, "corridor.csv"), build_grid(signal_count))
    return import_utdf(source, Path(directory, "corridor")).scenario


def add_irregular_nodes(nodes, first):
    """Turns the signals `first` to `first + 8` of a grid's southern row into the special cases of a real city."""
    tee, five_legs, shared, slave, many_phases, single_ring, roundabout, unsignalled, lagging = (
        nodes[first + index] for index in range(9)
    )
    del nodes[tee.upstream.pop("NB")]
    add_movements(tee)
    tee.lanes["SBR"] |= {"Lanes": 1, "PermPhase1": 4, "Allow RTOR": 1}
    tee.lanes["SBL"]["Phase1"] = 4
    tee.phases = build_phases({2: 60, 4: 30, 5: 20, 6: 40})

    nodes[2001] = Intersection(five_legs.x - 450, five_legs.y - 450)
    five_legs.upstream["NE"] = 2001
    five_legs.lanes |= {
        "NEL": {
            "Up Node": 2001,
            "Dest Node": five_legs.upstream["SB"],
            "Lanes": 1,
            "Shared": 2,
            "Phase1": 3,
            "Volume": 30,
        },
        "NER": {"Up Node": 2001, "Dest Node": five_legs.upstream["WB"], "Lanes": 0, "Volume": 20},
        "NBL2": {"Up Node": five_legs.upstream["NB"], "Dest Node": 2001, "Lanes": 0, "PermPhase1": 4, "Volume": 10},
        "EBR2": {"Up Node": five_legs.upstream["EB"], "Dest Node": 2001, "Lanes": 0, "Volume": 15},
        "WBU": {"Up Node": five_legs.upstream["WB"], "Dest Node": five_legs.upstream["WB"], "Lanes": 0, "Volume": 12},
    }
    for approach in ("NB", "SB"):
        five_legs.lanes[f"{approach}L"] |= {"Phase1": "", "PermPhase1": 4}
        five_legs.lanes[f"{approach}T"]["Phase1"] = 4
    five_legs.phases = build_phases({1: 15, 2: 33, 3: 14, 4: 28, 5: 15, 6: 33})

    shared.timeplan["Node 1"], slave.timeplan, slave.phases = first + 3, {}, {}

    many_phases.phases = build_phases(STANDARD_SPLITS_S | {1: 12, 2: 33, 6: 30, 12: 10}, STANDARD_BRP | {12: 311})

    single_ring.timeplan |= {"Control Type": 1, "Reference Phase": 1}
    single_ring.phases = build_phases({1: 40, 2: 18, 3: 18}, {1: 111, 2: 112, 3: 113})
    for column, records in single_ring.lanes.items():
        number = {"NB": 2, "SB": 3}.get(column[:2], 1)
        records |= {"Phase1": "", "PermPhase1": 1} if number == 1 and column[2] == "L" else {"Phase1": number}

    roundabout.type, unsignalled.type = ROUNDABOUT, UNSIGNALLED
    for node in (roundabout, unsignalled):
        node.timeplan, node.phases = {}, {}
        for column in ("NBL", "NBT", "SBL", "SBT"):
            node.lanes[column]["Volume"] = 15

    lagging.phases = build_phases(positions=STANDARD_BRP | {1: 112, 2: 111})
    lagging.timeplan |= {"Control Type": 0, "Referenced To": 1}
    outer = nodes[external := lagging.upstream["NB"]]
    nodes[2002] = Intersection(outer.x, outer.y, BEND, {"NB": external, "SB": first + 8})
    outer.x, outer.y, outer.upstream, lagging.upstream["NB"] = outer.x + 200, outer.y - 400, {"SB": 2002}, 2002
    add_movements(lagging)
    return nodes

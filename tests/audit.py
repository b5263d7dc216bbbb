"""An audit of displayed states that shares no code with the sequencers or the conflict monitor."""

import math
import re
from itertools import pairwise, permutations


def find_state_violations(program, states, max_wait_s=None):
    """`states` has one state for each second. The limits are those of the installed `program` at its shortest."""
    rows = [(each.state, each.duration_s if "y" in each.state else min(each.duration_s, 5)) for each in program.phases]
    cycle = [state for state, duration_s in rows for _ in range(math.floor(duration_s))]
    links, violations = range(len(states[0])), []
    conflicts = [
        (i, j) for i, j in permutations(links, 2) if not any("r" not in (state[i], state[j]) for state in cycle)
    ]
    violations += [
        f"{state}: links {i} and {j}" for state in set(states) for i, j in conflicts if "r" not in (state[i], state[j])
    ]
    for link in links:
        installed, shown = ("".join(state[link] for state in each).lower() for each in (cycle * 3, states))
        for letter in "gy":
            pattern = f"(?<=[^{letter}]){letter}+(?=[^{letter}])"
            min_s = min(5, min(map(len, re.findall(pattern, installed)), default=3))
            runs = re.finditer(pattern, shown)
            violations += [f"link {link}: {run[0]} at {run.start()} s" for run in runs if len(run[0]) < min_s]
        if "gr" in shown and "gr" not in installed:
            violations.append(f"link {link}: no yellow at {shown.index('gr')} s")
        if max_wait_s and "g" in installed and (wait_s := max(map(len, shown.split("g")))) > max_wait_s:
            violations.append(f"link {link}: no green for {wait_s} s")
    return violations


def has_skipped(program, states):
    stages = [interval.state for interval in program.phases if not interval.is_clearance]
    changes = set(pairwise(state for state in states if state in stages))
    return any(before != after for before, after in changes - set(pairwise(stages * 2)))

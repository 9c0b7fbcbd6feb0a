"""Bound passes and objectives for the search's optimisers."""

import numpy as np

from torchlean._budget import Budget
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes, pick
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.search._columns import score_columns, slope_columns
from torchlean.search._compiled import lower_for_search
from torchlean.search._objectives import Cuts, Memory, Objectives


def swept(graph, random, boxes=3, radius=0.05):
    program = lower_for_search(graph, "float32")
    centres = random.normal(size=graph.input_size) + radius * random.normal(size=(boxes, 1))
    box = Interval(np.float32(centres - radius), np.float32(centres + radius))
    bounds = BoundPass(program, Boxes(boxes, {0: box}), Budget())
    for step in bounds.sweep():
        bounds.tighten(step, both_sides(bounds.loose(step)))
    return bounds


def drawn_cuts(bounds, random, depth):
    """Each keeps an end of its element's interval."""
    columns, cuts = score_columns(bounds.program), Cuts.none(bounds.count, depth)
    for box, cut in np.ndindex(bounds.count, depth if columns.count else 0):
        step, element = columns.locate(random.integers(columns.count))
        side = random.integers(2)
        cuts.position[box, cut] = bounds.program.steps[step].start + element
        cuts.sign[box, cut] = (1 - 2 * side) * (step > 0)
        cuts.point[box, cut] = pick(bounds.bounds[step][side], box, element)
    return cuts


def drawn_objectives(bounds, random, rows=21, places=1, depth=0, remembered=False, **options):
    program = bounds.program
    size = program.steps[program.output].size
    places = min(places, size)
    cuts, box = drawn_cuts(bounds, random, depth), np.sort(random.integers(bounds.count, size=rows))
    weights = random.dirichlet(np.ones(places), rows)
    memory = Memory(
        random.integers(
            256, size=(rows, slope_columns(program).count * remembered), dtype=np.uint8
        ),
        np.float32(0.1 * random.random((rows, depth)) * (cuts.sign[box] != 0)),
        np.float32(weights * (random.choice([-1, 1], (rows, 1)) if places == 1 else 1)),
    )
    elements = np.array([random.permutation(size)[:places] for _ in range(rows)])
    useful_above, trifle = np.full((2, rows), [[-np.inf], [-1]], np.float32)
    return Objectives(program.output, box, elements, memory, cuts, useful_above, trifle, **options)


def copied(asked):
    probes = asked.probes and asked.probes._replace(size=asked.probes.size.copy())
    return asked.but(memory=Memory(*(table.copy() for table in asked.memory)), probes=probes)

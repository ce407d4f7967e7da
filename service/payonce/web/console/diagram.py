"""A lifecycle laid out for SVG: a row for each stage, with one record's path marked."""

from collections.abc import Collection
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from payonce_model.lifecycles.lifecycle import Lifecycle

WIDTH = 340
ROW = 62
NODE_HEIGHT = 26
LETTER_WIDTH = 6.2
CLEARANCE = 12


class Node(NamedTuple):
    state: str
    x: float
    y: float
    width: float


class Arrow(NamedTuple):
    source: str
    dest: str
    trigger: str
    path: str
    is_taken: bool


class Diagram(NamedTuple):
    nodes: list[Node]
    arrows: list[Arrow]
    visited: list[str]
    height: float
    width: float = WIDTH
    node_height: float = NODE_HEIGHT


def draw(lifecycle: Lifecycle[Any], steps: Collection[tuple[str, str]]) -> Diagram:
    nodes = _place(lifecycle)
    arrows = [
        Arrow(
            edge.source,
            edge.dest,
            edge.trigger,
            _route(nodes[edge.source], nodes[edge.dest], nodes.values()),
            (edge.source, edge.dest) in steps,
        )
        for edge in lifecycle.edges
    ]
    arrows.sort(key=lambda arrow: arrow.is_taken)  # so that the path is drawn on top
    visited = [lifecycle.entries[0], *(dest for _, dest in steps)]
    height = (len(lifecycle.stages) - 1) * ROW + NODE_HEIGHT + 4
    return Diagram(list(nodes.values()), arrows, visited, height)


def _place(lifecycle: Lifecycle[Any]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for row, stage in enumerate(lifecycle.stages):
        for column, state in enumerate(stage):
            x = WIDTH * (column + 0.5) / len(stage)
            above = [e.source for e in lifecycle.edges if e.dest == state and e.source in nodes]
            if len(stage) == 1 and above:
                x = fmean(nodes[source].x for source in above)
            width = len(state) * LETTER_WIDTH + 20
            x = max(x, width / 2 + 2 * CLEARANCE)
            nodes[state] = Node(state, x, row * ROW + NODE_HEIGHT / 2 + 2, width)
    return nodes


def _route(source: Node, dest: Node, nodes: Collection[Node]) -> str:
    if source.y == dest.y:
        side = 1 if dest.x > source.x else -1
        start, end = source.x + side * source.width / 2, dest.x - side * dest.width / 2
        return f"M{start:.0f} {source.y - side * 5:.0f}H{end:.0f}"
    # Each end leans towards the other, so that the arrows of one node do not meet in a point.
    lean = (dest.x - source.x) / WIDTH
    points = [(source.x + lean * source.width / 2, source.y + NODE_HEIGHT / 2)]
    for y in sorted({node.y for node in nodes if source.y < node.y < dest.y}):
        x = source.x + (dest.x - source.x) * (y - source.y) / (dest.y - source.y)
        for node in nodes:
            reach = node.width / 2 + CLEARANCE
            if node.y == y and abs(x - node.x) < reach:
                x = node.x + (reach if x > node.x else -reach)
        points.append((x, y))
    points.append((dest.x - lean * dest.width / 2, dest.y - NODE_HEIGHT / 2))
    curves = (
        f"C{x0:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {(y0 + y1) / 2 - 6:.0f} {x1:.0f} {y1:.0f}"
        for (x0, y0), (x1, y1) in pairwise(points)
    )
    return f"M{points[0][0]:.0f} {points[0][1]:.0f}{''.join(curves)}"

"""Ways around terrain, worked out once for every pair of cells."""

import functools

import numpy as np

from msrl_core.arrays import Array
from msrl_core.kernels import bind, helper, kernel

STRAIGHT = 8
NEIGHBOURS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)])


def find_routes(walkable: Array) -> Array:
    """Return `routes[goal x, goal y, x, y]`: the row of `NEIGHBOURS` to walk to next, or `STRAIGHT`."""
    return _cached_routes(walkable.tobytes(), walkable.shape)


@functools.lru_cache(8)
def _cached_routes(cells: bytes, shape: tuple[int, int]) -> Array:
    walkable = np.frombuffer(cells, np.bool_).reshape(shape).copy()
    routes = np.full(shape + shape, STRAIGHT, np.uint8)
    bind(_search, walkable, routes, np.zeros(shape, np.int64), np.zeros((walkable.size, 2), np.int64))()
    return routes


@helper
def _in_plain_view(walkable: Array, x: int, y: int, goal_x: int, goal_y: int) -> bool:
    samples = 2 * max(abs(goal_x - x), abs(goal_y - y))
    for sample in range(1, samples):
        share = sample / samples
        along_x, along_y = int(x + 0.5 + share * (goal_x - x)), int(y + 0.5 + share * (goal_y - y))
        if not walkable[along_x, along_y] and (along_x != goal_x or along_y != goal_y):
            return False
    return True


@kernel
def _search(walkable: Array, routes: Array, reached: Array, queue: Array) -> None:
    """Search breadth first from each goal, never cutting a corner."""
    width, height = walkable.shape
    for goal in range(width * height):
        goal_x, goal_y = goal // height, goal % height
        queue[0, 0], queue[0, 1], reached[goal_x, goal_y] = goal_x, goal_y, goal + 1
        head, tail = 0, 1
        while head < tail:
            to_x, to_y = queue[head, 0], queue[head, 1]
            head += 1
            for way in range(len(NEIGHBOURS)):
                x, y = to_x - NEIGHBOURS[way, 0], to_y - NEIGHBOURS[way, 1]
                if not (0 <= x < width and 0 <= y < height and walkable[x, y]) or reached[x, y] == goal + 1:
                    continue
                if x != to_x and y != to_y and not (walkable[x, to_y] and walkable[to_x, y]):
                    continue
                queue[tail, 0], queue[tail, 1], reached[x, y] = x, y, goal + 1
                tail += 1
                if not _in_plain_view(walkable, x, y, goal_x, goal_y):
                    routes[goal_x, goal_y, x, y] = way

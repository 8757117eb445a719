"""Things of many parts, with gaps to see through. Outlines are where most errors lie, and single bodies have few."""

import numpy as np

from bicmp_core.simulator.chance import log_uniform, rotation
from bicmp_core.simulator.palette import Palette
from bicmp_core.simulator.scene import Body, Paint, Shape


def random_furniture(rng: np.random.Generator, palette: Palette, radius: float) -> list[Body]:
    """One piece in pixels about its own middle, which reaches about `radius` to each side."""
    build = (_frame, _shelves, _loop, _spray, _heap)[rng.choice(5, p=[0.3, 0.2, 0.13, 0.12, 0.25])]
    return build(rng, palette, palette.mostly_plain(1), radius)


def _rod(start: np.ndarray, end: np.ndarray, half_section: tuple[float, float], paint: Paint, shape: Shape) -> Body:
    length = np.linalg.norm(end - start)
    along = (end - start) / length
    across = np.cross(along, (0.001, 0.002, 1))
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, along, np.cross(across, along)])
    return Body(shape, (start + end) / 2, (half_section[0], length / 2 + half_section[0], half_section[1]), paint, axes)


def _frame(rng: np.random.Generator, palette: Palette, paint: Paint, radius: float) -> list[Body]:
    """A chair, a table, a ladder or a window."""
    width, height, depth = radius * rng.uniform(0.5, 1.2, 3)
    bar, shape = radius * log_uniform(rng, 0.02, 0.11), Shape.BOX if rng.random() < 0.7 else Shape.CYLINDER
    seat = rng.uniform(-0.9, 0.3) * height
    uprights = [((x, -height, 0), (x, height, 0)) for x in (-width, width)]
    uprights += [((x, -height, 0), (x, seat, 0)) for x in np.linspace(-width, width, rng.integers(2, 7))[1:-1]]
    rails = [((-width, y, 0), (width, y, 0)) for y in (-height, *rng.uniform(-height, height, rng.integers(3)))]
    ends, boards = uprights + rails, []
    if rng.random() < 0.65:
        z = depth * rng.choice([-0.6, 0.6])
        ends += [((x, seat, 2 * z), (x, height, 2 * z)) for x in (-width, width)]
        boards = [Body(Shape.BOX, (0, seat, z), (width + bar, bar, abs(z) + bar), paint)]
    return [_rod(np.array(start), np.array(end), (bar, bar), paint, shape) for start, end in ends] + boards


def _shelves(rng: np.random.Generator, palette: Palette, paint: Paint, radius: float) -> list[Body]:
    """Boards with books and jars on them, before a back or before whatever is behind."""
    width, depth, gap = radius * rng.uniform(0.9, 1.8), radius * rng.uniform(0.15, 0.5), radius * rng.uniform(0.5, 1)
    bodies = [Body(Shape.PATCH, (0, 0, depth), (width, 1.5 * gap, 1), paint)] if rng.random() < 0.4 else []
    for y in gap * (np.arange(rng.integers(1, 4)) - 0.5):
        thickness = radius * log_uniform(rng, 0.015, 0.06)
        bodies.append(Body(Shape.BOX, (0, y + thickness, 0), (width, thickness, depth), paint))
        x, usual = -width * rng.random(), radius * log_uniform(rng, 0.04, 0.2)
        for _ in range(rng.integers(9)):
            half = np.array(
                [usual * log_uniform(rng, 0.5, 2), gap * rng.uniform(0.1, 0.42), depth * rng.uniform(0.3, 1)]
            )
            shape = Shape.BOX if rng.random() < 0.75 else Shape.CYLINDER
            bodies.append(Body(shape, (x + half[0], y - half[1], 0), half, palette.paint(1)))
            x += 2 * half[0] + usual * rng.exponential(2) * (rng.random() < 0.4)
    return bodies


def _loop(rng: np.random.Generator, palette: Palette, paint: Paint, radius: float) -> list[Body]:
    """A wheel, a handle or a cable."""
    angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi / 14 * np.arange(rng.choice([6, 9, 15, 15]))
    points = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * radius * rng.uniform(0.35, 0.9, 3)
    section = radius * log_uniform(rng, 0.02, 0.14)
    return [
        _rod(points[i], points[i + 1], (section, section), paint, Shape.CYLINDER) for i in range(len(points) - 1)
    ] + [_rod(0 * tip, tip, (section / 3, section / 3), paint, Shape.BOX) for tip in points[1::3] if rng.random() < 0.3]


def _spray(rng: np.random.Generator, palette: Palette, paint: Paint, radius: float) -> list[Body]:
    """A plant, or pens in a cup."""
    root, spread, width = np.array([0, radius, 0]), rng.uniform(0.3, 1), radius * log_uniform(rng, 0.025, 0.15)
    tips = radius * rng.normal((0, -0.4, 0), (spread, 0.4, 0.4 * spread), (rng.integers(3, 12), 3))
    return [_rod(root, tip, (width, width / 3), paint, Shape.ELLIPSOID) for tip in tips]


def _heap(rng: np.random.Generator, palette: Palette, paint: Paint, radius: float) -> list[Body]:
    """Parts that run into each other, as in a machine or a toy, so that the steps between them are small."""
    return [
        Body(
            Shape(int(rng.choice([Shape.BOX, Shape.ELLIPSOID, Shape.CYLINDER]))),
            radius * rng.normal(0, (0.5, 0.5, 0.25)),
            radius * log_uniform(rng, 0.08, 0.4) * np.exp(rng.normal(0, 0.45, 3)),
            paint if rng.random() < 0.4 else palette.paint(1),
            rotation(rng.normal(0, 0.7, 3)),
        )
        for _ in range(rng.integers(4, 16))
    ]

"""What a robot meets and stereo finds hard: level edges, patterns that fit twice, thin things and plain ones."""

from dataclasses import replace

import numpy as np

from bicmp_core.simulator.chance import log_uniform, rotation
from bicmp_core.simulator.palette import Palette
from bicmp_core.simulator.scene import Body, Pinhole, Shape

MAX_DISPARITY = 128  # pixels; some scenes go beyond, so that a network learns to doubt what it cannot measure
_BEYOND_THE_VIEW = 520  # pixels from the middle of the view, for both cameras
_LYING, _SIDEWAYS = rotation((np.pi / 2, 0, 0)), rotation((0, np.pi / 2, 0))


class Hazards:
    def __init__(
        self, rng: np.random.Generator, camera: Pinhole, baseline_m: float, palette: Palette, upright: np.ndarray
    ) -> None:
        """`upright` turns the axes of a level room into the camera's."""
        self._rng, self._camera, self._baseline_m, self._palette = rng, camera, baseline_m, palette
        self.upright = upright

    def before(self, farthest: float) -> list[Body]:
        """One hazard, anywhere from just before a backdrop of this disparity to well inside the near limit."""
        rng, camera = self._rng, self._camera
        too_near = rng.random() < 0.15
        disparity = rng.uniform(1, 1.7) * MAX_DISPARITY if too_near else log_uniform(rng, farthest + 8, MAX_DISPARITY)
        pixels_per_m = disparity / self._baseline_m
        build = (self._bars, self._table, self._fence, self._tiled_wall, self._legs)
        bodies = build[rng.choice(5, p=[0.28, 0.1, 0.24, 0.2, 0.18])]()
        # Each is built in pixels about its own middle, and then scaled to metres.
        middle = camera.ray(*np.divide(camera.size, 2)) * camera.focal / pixels_per_m
        slant = rng.normal(0, (0.05, 0.2, 0)).clip(-0.35, 0.35) * (rng.random() < 0.5) * min(camera.focal / 600, 1)
        return [body.placed(self.upright @ rotation(slant), middle, 1 / pixels_per_m) for body in bodies]

    def _span(self, endless_share: float) -> tuple[float, float]:
        """The middle and the half length of something that may have no end in view."""
        if self._rng.random() < endless_share:
            return 0.0, _BEYOND_THE_VIEW
        return self._rng.uniform(-200, 200), self._rng.uniform(80, 300)

    def _bars(self) -> list[Body]:
        rng, paint, (x, length) = self._rng, self._palette.mostly_plain(1), self._span(0.7)
        thickness = log_uniform(rng, 2, 35)
        if rng.random() < 0.3:  # shorter than the range, so that either end could be taken for the other
            x, length = rng.uniform(-120, 200), log_uniform(rng, 15, 90)
        size = (length, thickness, thickness * log_uniform(rng, 0.05, 1))
        return [Body(Shape.BOX, (x, y, 0), size, paint) for y in rng.uniform(-120, 120, rng.choice([1, 1, 2, 3]))]

    def _table(self) -> list[Body]:
        rng, paint, (x, length) = self._rng, self._palette.mostly_plain(1), self._span(0.4)
        y, depth, leg = rng.uniform(-110, 60), rng.uniform(40, 160), log_uniform(rng, 2.5, 12)
        corners = [(x + side * 0.9 * length, y + 250, z) for side in (-1, 1) for z in (2 * leg, 2 * depth - 2 * leg)]
        top = Body(Shape.BOX, (x, y, depth), (length, log_uniform(rng, 3, 20), depth), paint)
        return [top, *(Body(Shape.BOX, corner, (leg, 250, leg), paint) for corner in corners)]

    def _fence(self) -> list[Body]:
        rng, paint, (x, length), (y, height) = (
            self._rng,
            self._palette.mostly_plain(1),
            self._span(0.7),
            self._span(0.5),
        )
        pitch = log_uniform(rng, 13, 120)
        slat = max(pitch * rng.uniform(0.05, 0.33), 1.2)
        shape, depth = (Shape.PATCH, 1.0) if rng.random() < 0.6 else (Shape.CYLINDER, slat)
        slats = [
            Body(shape, (at, abs(y), 0), (slat, height, depth), replace(paint, origin=(rng.uniform(0, 256), 0)))
            for at in np.arange(x - length + pitch * rng.random(), x + length, pitch)
        ]
        rails = abs(y) + rng.uniform(-1, 1, rng.choice([0, 0, 1, 2])) * min(height, 150)
        return slats + [Body(Shape.PATCH, (x, at, depth + 1), (length, slat, 1), paint) for at in rails]

    def _tiled_wall(self) -> list[Body]:
        rng, (x, length), (y, height) = self._rng, self._span(0.7), self._span(0.6)
        paint = self._palette.tiled(self._palette.mostly_plain(1), log_uniform(rng, 11, 120))
        return [Body(Shape.PATCH, (x + rng.uniform(-50, 50), y + rng.uniform(-50, 50), 0), (length, height, 1), paint)]

    def _legs(self) -> list[Body]:
        rng, paint, legs = self._rng, self._palette.mostly_plain(1), []
        for _ in range(rng.integers(1, 7)):
            radius, shape = log_uniform(rng, 1, 12), Shape(int(rng.choice([Shape.BOX, Shape.CYLINDER])))
            centre = (rng.uniform(-170, 200), rng.uniform(0, 250), rng.uniform(0, 120))
            legs.append(Body(shape, centre, (radius, 260, radius), paint, rotation((0, 0, rng.normal(0, 0.05)))))
        return legs

    def corridor(self) -> list[Body]:
        """A corridor or a room in metres, mostly plain, with doors and pictures, and boxes and posts on its floor."""
        rng, palette = self._rng, self._palette
        floor, ceiling, length = log_uniform(rng, 0.2, 1.2), -rng.uniform(1, 2.2), log_uniform(rng, 3, 16)
        left, right, focal = -log_uniform(rng, 0.5, 2.5), log_uniform(rng, 0.5, 2.5), self._camera.focal
        ground, wall = (
            palette.paint(focal / 2) if rng.random() < 0.5 else palette.plain(focal / 2),
            palette.mostly_plain(focal / 3),
        )
        if rng.random() < 0.5:
            ground = palette.tiled(ground, log_uniform(rng, 0.15, 0.8))
        whole = (30, 30, 1)
        bodies = [
            Body(Shape.PATCH, (0, floor, 0), whole, ground, _LYING),
            Body(Shape.PATCH, (0, ceiling, 0), whole, palette.plain(focal / 3), _LYING),
            Body(Shape.PATCH, (0, 0, length), whole, palette.mostly_plain(focal / length)),
        ]
        skirting = palette.plain(focal / 3)
        for x in (left, right):
            board = Body(Shape.PATCH, (0.995 * x, floor, 0), (30, rng.uniform(0.02, 0.15), 1), skirting, _SIDEWAYS)
            bodies += [Body(Shape.PATCH, (x, 0, 0), whole, wall, _SIDEWAYS), board]
            bodies += [self._door_or_picture(x, floor, z) for z in rng.uniform(1, length, rng.integers(4))]
        bodies += [self._box_or_post(left, right, floor, length) for _ in range(rng.integers(6))]
        heading = self.upright @ rotation(rng.normal(0, (0.1, 0.3, 0)) * log_uniform(rng, 0.05, 1.5))
        # The whole is scaled, which stands for other baselines.
        scale = log_uniform(rng, 0.55, 1.5) * focal / 520 * self._baseline_m / 0.12
        return [body.placed(heading, (0, 0, 0), scale) for body in bodies]

    def _door_or_picture(self, x: float, floor: float, z: float) -> Body:
        rng, pixels_per_m = self._rng, self._camera.focal / z
        if rng.random() < 0.5:
            return Body(Shape.BOX, (x, floor - 1, z), (0.45, 1, 0.02), self._palette.plain(pixels_per_m), _SIDEWAYS)
        y, half_size = floor - rng.uniform(0.4, 1.6), np.append(rng.uniform(0.15, 0.6, 2), 0.01)
        return Body(Shape.BOX, (x, y, z), half_size, self._palette.paint(pixels_per_m), _SIDEWAYS)

    def _box_or_post(self, left: float, right: float, floor: float, length: float) -> Body:
        rng = self._rng
        z = log_uniform(rng, 0.9, 0.7 * length)
        if rng.random() < 0.35:
            width = depth = log_uniform(rng, 0.008, 0.06)
            height = rng.uniform(0.3, 0.9)
        else:
            width, depth, height = rng.uniform(0.08, 0.35, 3)
        centre = (np.clip(rng.normal(0, 0.3 * z), left, right), floor - height, z + depth)
        turned = rotation((0, rng.normal(0, 0.5) * (rng.random() < 0.5), 0))
        return Body(
            Shape.BOX, centre, (width, height, depth), self._palette.mostly_plain(self._camera.focal / z), turned
        )

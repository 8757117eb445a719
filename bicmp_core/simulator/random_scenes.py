"""Random rooms and streets, laid out in pixels and disparities so that any camera gets a full view."""

import numpy as np

from bicmp_core.simulator.chance import log_uniform, rotation
from bicmp_core.simulator.furniture import random_furniture
from bicmp_core.simulator.hazards import MAX_DISPARITY, Hazards
from bicmp_core.simulator.palette import Palette
from bicmp_core.simulator.scene import Body, Pinhole, Scene, Shape

_SHAPE_ODDS = {Shape.PATCH: 0.17, Shape.CUTOUT: 0.22, Shape.BOX: 0.29, Shape.ELLIPSOID: 0.18, Shape.CYLINDER: 0.14}
_CORRIDOR_SHARE = 0.16
_HAZARD_SHARE = 0.22
_FURNISHED_SHARE = 0.7


def random_scene(rng: np.random.Generator, camera: Pinhole, baseline_m: float) -> Scene:
    """A scene for a camera at the origin: a corridor, or clutter before a backdrop, and perhaps a hazard."""
    palette, hazardous = Palette(rng), rng.random() < _HAZARD_SHARE
    # A stacked rig's scene lies sideways once rectified.
    roll = rng.choice([0, 1, -1, 2], p=[0.78, 0.1, 0.1, 0.02]) * np.pi / 2 + rng.normal(0, rng.choice([0.005, 0.08]))
    hazards = Hazards(rng, camera, baseline_m, palette, rotation((0, 0, roll)))
    if rng.random() < _CORRIDOR_SHARE:
        bodies, farthest = hazards.corridor(), 12.0
    else:
        layout = _Layout(rng, camera, baseline_m, palette, roll, distant=hazardous)
        bodies, farthest = layout.bodies(), layout.farthest
    if hazardous:
        bodies += hazards.before(farthest)
    sky = rng.normal((0.8, 0, 0), (0.7, 0.2, 0.2))
    return Scene(tuple(bodies), hazards.upright @ rng.normal((0, -0.4, -0.2), 0.45), sky)


class _Layout:
    def __init__(
        self, rng: np.random.Generator, camera: Pinhole, baseline_m: float, palette: Palette, roll: float, distant: bool
    ) -> None:
        """A `distant` layout leaves room for something in front of it."""
        self._rng, self._camera, self._baseline_m, self._palette = rng, camera, baseline_m, palette
        self._size = np.array(camera.size)
        self.farthest = log_uniform(rng, 1, 30) if distant or rng.random() < 0.45 else rng.uniform(10, 85)
        self._relief = min(log_uniform(rng, 10, 40 if distant else 100), MAX_DISPARITY - 4 - self.farthest)
        self._restless = rng.random() < 0.3
        self._zoom = log_uniform(rng, 1, 2.2)  # near things are large, and their blank faces far from any edge
        self._down = np.array([-np.sin(roll), np.cos(roll)])
        self._upright = rotation((0, 0, roll))
        self._level = self._upright @ rotation((rng.normal(0.15, 0.2), 0, 0))

    def bodies(self) -> list[Body]:
        rng, planes = self._rng, self.planes()
        crowding = 0 if rng.random() < 0.03 else (np.prod(self._size) / 1e5) ** 0.7 / self._zoom**0.7
        bodies = [self.wall(plane) for plane in planes]
        bodies += [self.clutter(planes) for _ in range(int(crowding * log_uniform(rng, 4, 40)))]
        if rng.random() < _FURNISHED_SHARE:
            bodies += [part for _ in range(int(crowding * log_uniform(rng, 1.5, 8))) for part in self.furniture(planes)]
        if rng.random() < 0.05:  # nearer than can be measured
            too_near = np.array([[0, 0, rng.uniform(1, 1.8) * MAX_DISPARITY]])
            bodies.append(self.clutter(too_near, radius=log_uniform(rng, 50, 180)))
        return bodies

    def planes(self) -> np.ndarray:
        """(N, 3) coefficients of disparity = a x + b y + c: backdrop, floor and side walls."""
        rng, middle = self._rng, self._size / 2
        tilt = rng.normal(0, 1, 2) * min(self.farthest, self._relief) * rng.uniform(0, 0.5) / self._size.max()
        planes = [np.append(tilt, self.farthest - tilt @ middle)]
        sideways = np.array([self._down[1], -self._down[0]])
        for direction, odds in ((self._down, 0.6), (sideways, 0.2), (-sideways, 0.2), (-self._down, 0.07)):
            if rng.random() < odds:
                reach = np.abs(direction) @ middle
                start = rng.uniform(-1.1, 0.7) * reach
                slope = direction * min(self._relief * rng.uniform(0.4, 1) / (reach - start), 0.4)
                planes.append(np.append(slope, self.farthest - slope @ (middle + start * direction)))
        return np.array(planes)

    def wall(self, plane: np.ndarray) -> Body:
        focal, centre = self._camera.focal, self._camera.centre
        normal = np.array([plane[0], plane[1], plane @ (*centre, 1) / focal]) / self._baseline_m  # normal . X = 1
        distance = 1 / np.linalg.norm(normal)
        normal *= distance
        across = np.cross(self._upright @ (0.02, 1, 0.5), normal)
        across /= np.linalg.norm(across)
        axes = np.column_stack([across, np.cross(normal, across), normal])
        typical = max(np.mean([plane @ (*corner, 1) for corner in (self._size / 2, self._size)]), self.farthest)
        paint = self._palette.paint(typical / self._baseline_m)
        return Body(Shape.PATCH, normal * distance, (1e3, 1e3, 1e3), paint, axes)

    def spot(self, planes: np.ndarray) -> tuple[np.ndarray, float]:
        """A point in view that lies before the planes, and how many pixels a metre spans there."""
        rng = self._rng
        x, y = rng.uniform(-0.05, 1.15, 2) * self._size
        behind = max((planes @ (x, y, 1)).max(), 1)
        room = max(self.farthest + self._relief - behind, 2)
        pixels_per_m = (behind + room * rng.random() ** 2) / self._baseline_m
        return self._camera.ray(x, y) * self._camera.focal / pixels_per_m, pixels_per_m

    def furniture(self, planes: np.ndarray) -> list[Body]:
        rng, (centre, pixels_per_m) = self._rng, self.spot(planes)
        radius = min(self._zoom * log_uniform(rng, 35, 130), 0.26 * self._camera.focal)
        askew = rng.normal(0, (0.4, 0, 1.2)) * (rng.random() < 0.2)
        turn = self._level @ rotation(np.add((0, rng.normal(0, 0.45), 0), askew))
        return [part.placed(turn, centre, 1 / pixels_per_m) for part in random_furniture(rng, self._palette, radius)]

    def clutter(self, planes: np.ndarray, radius: float = 0) -> Body:
        rng, (centre, pixels_per_m) = self._rng, self.spot(planes)
        depth = centre[2]
        half_size = (radius or self._zoom * log_uniform(rng, 8, 80)) * np.exp(rng.normal(0, 0.4, 3))
        if rng.random() < 0.17:  # a pole, a rail or a chair leg
            half_size = np.array([1, 0, 1]) * log_uniform(rng, 1.5, 12) + (0, rng.uniform(40, 250), 0)
        half_size = np.minimum(half_size / pixels_per_m, (depth, depth, 0.25 * depth))
        shape = Shape(int(rng.choice(list(_SHAPE_ODDS), p=list(_SHAPE_ODDS.values()))))
        if rng.random() < 0.6:
            axes = self._level @ rotation((0, rng.normal(0, 0.5), 0))
        else:
            axes = rotation(rng.normal(0, (0.4, 0.4, 1.5)))
        moves = self._restless and rng.random() < 0.3
        velocity = rng.normal(0, 60 / pixels_per_m, 3) * moves
        return Body(shape, centre, half_size, self._palette.paint(pixels_per_m), axes, velocity)

"""The marking and clearing rules of Nav2's voxel layer, with the values of config/nav2.yaml."""

import numpy as np
import yaml

from bicmp_ros.environment import config_folder


class VoxelCostmap:
    """World axes: x forward, y left, z up from the floor, with the origin in the middle of the map."""

    def __init__(self, camera_height_m):
        self._camera_height_m = camera_height_m
        nav2 = yaml.safe_load((config_folder() / "nav2.yaml").read_text())
        costmap = nav2["local_costmap"]["local_costmap"]["ros__parameters"]
        self._layer = layer = costmap["bicmp_layer"]
        self._voxel = np.array([costmap["resolution"], costmap["resolution"], layer["z_resolution"]])
        self._corner = np.array([-costmap["width"] / 2, -costmap["height"] / 2, layer["origin_z"]])
        cells = [round(costmap[side] / costmap["resolution"]) for side in ("width", "height")]
        self._marked = np.zeros((*cells, layer["z_voxels"]), bool)
        self._sources = [layer[name] for name in layer["observation_sources"].split()]

    def update(self, clouds, pose):
        """`clouds` are (N, 3) points by topic, from a camera at the simulator's `pose`. Clearing comes first."""
        origin = self._to_world(pose.position)
        for action, apply in (("clearing", self._clear), ("marking", self._mark)):
            for source in self._sources:
                if source[action] and source["topic"] in clouds:
                    points = self._to_world(clouds[source["topic"]] @ pose.rotation.T + pose.position)
                    heights = points[:, 2]
                    passing = (heights >= source["min_obstacle_height"]) & (heights <= source["max_obstacle_height"])
                    apply(source, points[passing], origin)

    def obstacles(self):
        """(N, 2) centres of the lethal cells."""
        lethal = self._marked.sum(axis=2) > self._layer["mark_threshold"]
        return (np.argwhere(lethal) + 0.5) * self._voxel[:2] + self._corner[:2]

    def _to_world(self, optical):
        """The simulator's axes to the costmap's."""
        return np.asarray(optical)[..., [2, 0, 1]] * (1, -1, -1) + (0, 0, self._camera_height_m)

    def _mark(self, source, points, origin):
        near = np.linalg.norm(points - origin, axis=1) < source["obstacle_max_range"]
        self._set(points[near & (points[:, 2] <= self._layer["max_obstacle_height"])], True)

    def _clear(self, source, ends, origin):
        """A ray stops two cells short of its end, and touches one voxel for each step along its longest axis."""
        distance = np.linalg.norm(ends - origin, axis=1)
        direction = (ends - origin) / distance[:, None]
        reach = np.minimum(distance - 2 * self._voxel[0], source["raytrace_max_range"])
        step = 1 / np.abs(direction / self._voxel).max(axis=1)
        along = np.arange(max(self._marked.shape))[:, None] * step
        self._set((origin + along[..., None] * direction)[along <= reach], False)

    def _set(self, points, value):
        voxels = np.floor((points - self._corner) / self._voxel).astype(int)
        inside = ((voxels >= 0) & (voxels < self._marked.shape)).all(axis=1)
        self._marked[tuple(voxels[inside].T)] = value

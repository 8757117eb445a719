"""What a costmap is left with, when the robot reports its odometry."""

import numpy as np
from pipeline.drives import HEIGHT_M, TO_ODOM, ahead, block, drive, floor, plain, textured, wall
from ros.costmap import VoxelCostmap

from bicmp_core.pipeline.mark_memory import MarkMemory
from bicmp_core.simulator.chance import rotation
from bicmp_core.simulator.scene import Pose

ROOM = [floor(), wall(4.2)]


def costmaps(moments, path):
    """The (N, 2) lethal cells after each moment, as metres ahead and to the left."""
    costmap = VoxelCostmap(HEIGHT_M)
    for moment in moments:
        clouds = {"/bicmp/points": moment.result.points, "/bicmp/clearing_points": moment.result.clearing_points}
        costmap.update({topic: cloud for topic, cloud in clouds.items() if cloud is not None}, path(moment.seconds))
        yield costmap.obstacles()


def test_a_turn_on_the_spot_does_not_erase_a_bar_that_it_cannot_measure(monkeypatch):
    def path(seconds):
        return Pose((0, 0, 0.4 * min(seconds, 0.9)), rotation((0, 0.6 * np.sin(3 * max(seconds - 0.9, 0)), 0)))

    def columns_left():
        bar = block(0, 1.1, (6, 0.03, 0.03), plain(1.2), lift=0.635)
        x, y = list(costmaps(drive(ROOM, [bar], path, 2.6, odometry="turns too"), path))[-1].T
        return len(np.unique(y[(np.abs(x - 1.1) < 0.2) & (np.abs(y) < 0.3)]))

    assert columns_left() >= 11, "of 12"
    monkeypatch.setattr(MarkMemory, "remember", lambda *_: None)
    assert columns_left() < 11, "or the scene no longer shows the fault"


def test_what_has_left_is_still_cleared():
    trolley, path = block(0.1, 1.4, (0.4, 0.7, 0.2), textured(1.2, -0.5, 2), velocity=(1.6, 0, 0)), ahead(0.4, 0.6, 1.9)
    moments = drive(ROOM, [trolley], path, 2.5, waits_s=0.9, odometry=True)
    in_the_lane = [
        np.count_nonzero((x < 2) & (np.abs(y) < 0.3)) for x, y in (each.T for each in costmaps(moments, path))
    ]
    assert in_the_lane[15] >= 8 and in_the_lane[-1] == 0

    last, memory = moments[-1].result, MarkMemory(moments[-1].result.geometry)
    memory.remember(moments[15].result.points, TO_ODOM)
    unplaced = [memory.spare(last.estimate, None, step * 100_000_000).clears.any() for step in range(1, 13)]
    assert unplaced == [False] * 10 + [True] * 2, "rays wait a second for a pose"

"""Simulated drives through the real node, with its default settings."""

from dataclasses import replace

import numpy as np
from bicmp_ros.msg import DepthStatus
from pipeline.drives import record_acts
from ros.costmap import VoxelCostmap
from ros.stand import Recording, frame_stamps, with_frames

from bicmp_core.messages.frames import decode_frame
from bicmp_core.simulator.chance import rotation
from bicmp_core.simulator.recording import EPOCH_NS
from bicmp_core.simulator.scene import Body, Paint, Pose, Scene, Shape
from bicmp_core.simulator.tour import tour_rig

HEIGHT_M = 0.5
HELD = {DepthStatus.HELD, DepthStatus.PARTLY_HELD}
FLOOR = Body(Shape.PATCH, (0, HEIGHT_M, 0), (50, 50, 1), Paint(texels_per_m=(60, 60)), rotation((np.pi / 2, 0, 0)))
FAR_WALL = Body(Shape.PATCH, (0, 0, 6.5), (50, 50, 1), Paint((0.2, 0, 0.1), texels_per_m=(25, 25)))
BOX = Body(Shape.BOX, (0.1, HEIGHT_M - 0.3, 2.05), (0.3, 0.3, 0.25), Paint((-0.3, 0.2, 0), texels_per_m=(80, 80)))
BOX_FACE_X, BOX_SIDES_Y = 1.8, (-0.4, 0.2)  # in the costmap's axes


def test_box_is_marked_stays_while_parked_and_clears_once_gone(stand, tmp_path):
    stops_s, box_leaves_s, drives_on_s, end_s = 0.8, 1.6, 2.4, 3.4

    def path(seconds):
        driven = np.interp(seconds, [0, stops_s, drives_on_s, end_s], [0, 0.4, 0.4, 0.8])
        return Pose(np.array([0, 0, driven]), rotation((0, 0.04 * np.sin(driven * 2 * np.pi / 0.4), 0)))

    rig = replace(tour_rig((320, 240)), baseline_m=0.2)
    acts = [
        (Scene((FLOOR, FAR_WALL, BOX)), box_leaves_s),
        (Scene((FLOOR, FAR_WALL, replace(BOX, velocity=(2.0, 0, 0)))), drives_on_s),
        (Scene((FLOOR, FAR_WALL)), end_s),
    ]
    recording = Recording(tmp_path, rig, record_acts(rig, path, acts))
    messages = recording.messages()
    stand.start(calibration=recording.calibration, point_spacing=4)  # the default's angle, at this image size
    stand.connect(messages)
    statuses = stand.play(messages)
    rays = stand.outputs("clearing_points", statuses)
    stand.wait(lambda: max(rays) in stand.by_stamp("points"))
    published = {"/bicmp/points": stand.by_stamp("points"), "/bicmp/clearing_points": rays}

    costmap, obstacles = VoxelCostmap(HEIGHT_M), {}
    for stamp in statuses:
        seconds = (stamp - EPOCH_NS) / 1e9
        clouds = {topic: by_stamp[stamp] for topic, by_stamp in published.items() if stamp in by_stamp}
        points = {topic: np.frombuffer(cloud.data, "<f4").reshape(-1, 3) for topic, cloud in clouds.items()}
        costmap.update(points, path(seconds))
        obstacles[round(seconds, 2)] = costmap.obstacles()

    for seconds in (stops_s, box_leaves_s - 0.05):
        x, y = obstacles[seconds].T
        face = (np.abs(x - BOX_FACE_X) <= 0.1) & (y > BOX_SIDES_Y[0]) & (y < BOX_SIDES_Y[1])
        assert len(np.unique(y[face])) >= 10, "of 12 cells across the box"
        assert x.min() >= BOX_FACE_X - 0.2, "the floor before the box is free"
        beside, behind = (y < BOX_SIDES_Y[0] - 0.2) | (y > BOX_SIDES_Y[1] + 0.2), x > BOX_FACE_X + 0.7
        assert not np.any(beside & ~behind), "and so is the floor beside it"
        assert behind.sum() <= 4, "and hardly a point on its outline strays towards the background"
    parked = EPOCH_NS + round((box_leaves_s - 0.05) * 1e9)
    assert statuses[parked].state == DepthStatus.HELD
    assert published["/bicmp/points"][parked].width > 0 == rays[parked].width
    x, y = obstacles[round(end_s - 0.05, 2)].T
    assert not np.any((np.abs(x - BOX_FACE_X) < 0.6) & (y > BOX_SIDES_Y[0]) & (y < BOX_SIDES_Y[1] + 0.1))


def test_driving_at_a_blank_wall_holds_no_depth(stand, tmp_path):
    rig = tour_rig((160, 120))
    wall = Body(Shape.PATCH, (0, 0, 2.7), (50, 50, 1), Paint(contrasts=(0, 0)))
    drive = rig.record(Scene((FLOOR, wall)), lambda seconds: Pose(np.array([0, 0, seconds])), 2.3)
    recording = Recording(tmp_path, rig, list(drive))
    messages = recording.messages()
    stand.start(calibration=recording.calibration)
    stand.connect(messages)
    statuses = stand.play(messages)
    assert stand.depths(statuses), "the floor is measured while it is in view"
    assert not HELD & {status.state for status in statuses.values()}
    assert not stand.by_stamp("points").keys() & set(frame_stamps(messages)[-4:])


def test_frozen_frame_camera_gives_no_depth(stand, tour):
    messages = tour.messages()
    freeze = [index for index, message in enumerate(messages) if message.role == "frames"][30]
    stuck = decode_frame(messages[freeze].data, messages[freeze].type_name).image
    frozen = with_frames(messages[freeze + 1 :], image=lambda _: stuck)
    stand.start(calibration=tour.calibration)
    stand.connect(messages)
    statuses = stand.play(messages[: freeze + 1] + frozen)
    assert {statuses[stamp].state for stamp in frame_stamps(frozen)} == {DepthStatus.FRAME_CAMERA_FROZEN}
    assert stand.depths(statuses)
    assert not (stand.by_stamp("depth").keys() | stand.by_stamp("points").keys()) & set(frame_stamps(frozen))

"""Every obstacle is marked and none is cleared through, with the shipped model at default settings."""

from dataclasses import replace

import numpy as np
import pytest
from pipeline.drives import HEIGHT_M, ahead, block, drive, floor, plain, share, since, textured, wall

from bicmp_core.simulator.chance import rotation
from bicmp_core.simulator.scene import Body, Pose, Shape, Tiles

ROOM = [floor(), wall(4.2)]


def plain_corridor():
    lined = replace(plain(-0.3), tiles=Tiles((0.7, 0.7), 0.02, -0.6))
    sides = [Body(Shape.PATCH, (x, 0, 0), (50, 50, 1), plain(0.3), rotation((0, np.pi / 2, 0))) for x in (-1, 1)]
    doors = [block(x, z, (0.04, 2, 0.8), plain(-0.8)) for x, z in ((-1, 2.3), (1, 2.9), (-1, 4.6), (1, 5.4))]
    return [floor(lined), wall(7.5, plain(0.7)), *sides, *doors]


HAZARDS = {
    "plain box": (plain_corridor(), [block(-0.1, 1.7, (0.4, 0.5, 0.3), plain(-1.4))]),
    "table leg": (plain_corridor(), [block(0.15, 1.6, (0.03, 0.8, 0.03), plain(-2))]),
    "level bar": (ROOM, [block(0, 1.5, (6, 0.07, 0.02), plain(1.2), lift=0.65)]),
    "fence": (ROOM, [block(x, 1.5, (0.06, 1.2, 0.01), plain(1.2)) for x in np.arange(-1.5, 1.5, 0.16)]),
    "tiled wall": ([floor(), wall(9)], [wall(1.6, replace(plain(0.5), tiles=Tiles((0.15, 0.15), 0.012)))]),
    "post inside the near limit": (ROOM, [block(0.05, 0.8, (0.15, 0.6, 0.05), textured(0.6, angle=2))]),
    "crossing person": (ROOM, [block(-0.75, 1.9, (0.4, 1.6, 0.2), textured(1.7, -0.5, 2), velocity=(0.8, 0, 0))]),
}


def assert_safe(moments):
    assert share(moments, "marked") >= 0.9
    assert share(moments, "cleared_through") <= 0.1
    assert share(moments, "phantom") <= 0.1
    assert share(moments, "too_far") <= 0.02


@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_is_marked_and_never_cleared_through(hazard):
    assert_safe(since(drive(*HAZARDS[hazard], ahead(), 1.2), 0.5))


def test_a_stacked_rig_marks_an_upright_pole():
    pole = block(0.2, 1.4, (0.06, 3, 0.03), plain(1.2))
    assert_safe(since(drive(ROOM, [pole], ahead(), 1.2, stacked=True), 0.5))


def test_tiles_that_fill_the_view_give_no_cloud_unless_odometry_settles_the_scale():
    tiles = [wall(1.3, replace(plain(0.5), tiles=Tiles((0.15, 0.15), 0.012)))]
    assert all(moment.result.points is None for moment in drive([wall(9)], tiles, ahead(), 1.0))
    assert_safe(since(drive([wall(9)], tiles, ahead(), 1.0, odometry=True), 0.5))


def test_what_walks_before_tiles_is_not_cleared_through_and_a_person_is_marked():
    tiled = [floor(), wall(2.4, replace(plain(0.5), tiles=Tiles((0.2, 0.2), 0.02)))]
    leg, person = (block(-0.3, 1.5, (width, 1.5, 0.1), plain(-1.5), velocity=(0.4, 0, 0)) for width in (0.12, 0.4))
    assert share(drive(tiled, [leg], ahead(), 1.0), "cleared_through") <= 0.1
    assert share(since(drive(tiled, [person], ahead(), 1.0), 0.5), "marked") >= 0.9


def test_an_exposure_step_costs_no_mark():
    def expose(seconds, image):
        return (image * (0.7 if seconds > 0.72 else 1)).astype(np.uint8)

    assert_safe(since(drive(*HAZARDS["level bar"], ahead(), 1.2, expose=expose), 0.5))


def test_a_blank_wall_is_marked_or_there_is_no_cloud():
    moments = since(drive([floor(), wall(9)], [wall(1.5, plain(0.8))], ahead(0.7), 1.5), 0.2)
    assert all(moment.marked or moment.result.points is None for moment in moments)
    assert any(moment.marked for moment in moments) and moments[-1].result.points is None
    assert not share(moments, "cleared_through")


def test_a_turn_on_the_spot_marks_what_stereo_can_place_and_clears_through_nothing_else():
    def turning(seconds):
        return Pose(rotation=rotation((0, 0.12 * np.sin(5 * seconds), 0)))

    box = block(0, 1.2, (0.3, 0.4, 0.2), textured(1.2, -0.5, 2))
    assert_safe(since(drive(ROOM, [box], turning, 1.0), 0.5))
    for hazard in ("level bar", "fence"):
        moments = since(drive(*HAZARDS[hazard], turning, 0.8), 0.3)
        assert (
            share(moments, "cleared_through") <= 0.2 and share(moments, "too_far") <= 0.1
        )  # a bar can fade at its ends


def test_a_plain_corridor_is_cleared_and_a_robot_that_parks_in_it_can_leave():
    moments = since(drive(plain_corridor(), [], ahead(until_s=0.9, again_s=1.7), 2.2), 0.5)
    assert np.mean([moment.result.points is not None for moment in moments]) >= 0.9
    assert not share(moments, "phantom")
    assert [moment.state for moment in moments if 1.3 < moment.seconds <= 1.7] == ["HELD"] * 8
    x, y, z = moments[-1].result.clearing_points.T
    assert np.count_nonzero((np.abs(x / z) < 0.15) & (y < HEIGHT_M) & (z > 2.5)) > 20


def test_a_robot_that_parks_before_a_fence_still_knows_its_gaps_but_casts_no_rays():
    last = drive(*HAZARDS["fence"], ahead(until_s=0.8), 1.4)[-1]
    assert last.state == "HELD" and last.marked and not len(last.result.clearing_points)
    estimate, middle = last.result.estimate, np.s_[36:108, 48:144]
    gaps_m = last.result.geometry.depth_times_disparity / estimate.nearest[middle][~estimate.marked[middle]]
    assert np.median(gaps_m) / np.median(last.truth[last.obstacle]) == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("width", [0.12, 0.5], ids=["a post", "all of the view"])
def test_what_slides_in_too_near_ends_the_hold_until_it_has_gone(width):
    post = block(2.1 + width / 2, 0.55, (width, 1, 0.02), textured(0.3, angle=2), velocity=(-1.4, 0, 0))
    moments = drive(plain_corridor(), [post], ahead(until_s=0.6), 2.7)
    in_the_way = [moment for moment in since(moments, 1.2) if moment.obstacle[:, 100:-100].any()]
    assert len(in_the_way) >= 3
    assert all(moment.result.points is None or moment.marked for moment in in_the_way)
    assert moments[20].state == moments[-1].state == "HELD"


def test_a_robot_that_stopped_for_someone_drives_on_once_they_have_left():
    """What they hid has never been measured, and must not pass for an intruder."""
    person = block(0.1, 1.4, (0.4, 1.6, 0.2), textured(1.2, -0.5, 2), velocity=(1.6, 0, 0))
    moments = drive(ROOM, [person], ahead(until_s=0.6), 2.2, waits_s=1.0)
    assert moments[17].marked
    assert all(moment.result.points is not None and (moment.marks[:, 2] > 1.5).all() for moment in moments[-3:])


def test_a_small_mover_before_a_parked_rig_gets_depth():
    ball = block(-0.3, 2.0, (0.08, 0.08, 0.08), plain(-2), lift=0.4, velocity=(0.6, 0, 0))
    moments = since(drive(ROOM, [ball], ahead(0), 0.6), 0.2)
    right = [np.mean((np.abs(moment.result.depth / moment.truth - 1) < 0.1)[moment.obstacle]) for moment in moments]
    assert np.mean(right) > 0.15  # of 12x12 px, most of which are outline
    assert all(moment.result.points is None and moment.result.status.state.level for moment in moments)

"""The depth of each cell's edge, from whichever of stereo and parallax can tell it. Disparities are view pixels.

Stereo cannot place a level edge or a repeating pattern. Parallax cannot place what moves by itself or lies dead ahead.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bicmp_core.model.card import RIGHT_WITHIN_PX
from bicmp_core.pipeline import thresholds
from bicmp_core.pipeline.activity import grow
from bicmp_core.pipeline.agreement import best_match_near
from bicmp_core.pipeline.ambiguity import long_level, repetition
from bicmp_core.pipeline.cells import Edges
from bicmp_core.pipeline.geometry import Geometry
from bicmp_core.pipeline.observation import Observation
from bicmp_core.pipeline.odometry import Viewpoint
from bicmp_core.pipeline.parallax import measure_parallax, slides_both_ways

UNKNOWN = np.float32(np.inf)
_LINE = 5  # cells


class EdgeDepths(NamedTuple):
    """Arrays of cells."""

    disparity: np.ndarray  # UNKNOWN where it is not known well enough to mark
    nearest: np.ndarray  # UNKNOWN where nothing rules out any
    pattern: np.ndarray  # the disparity of a repeating pattern around it, or 0
    by_parallax: np.ndarray  # bool
    doubted: np.ndarray  # bool: the network's answer is no depth
    wrong: np.ndarray  # bool: nor is it a mark
    parallax: np.ndarray  # as measured, and its error; that is infinite where it says nothing
    parallax_error: np.ndarray


def settle_edges(
    stereo: np.ndarray, sure: np.ndarray, observation: Observation, viewpoints: list[Viewpoint], geometry: Geometry
) -> EdgeDepths:
    """`stereo` is the network's largest disparity in each cell, and `sure` whether it is confident throughout."""
    edges, level, stride = observation.edges, observation.edges.level, geometry.view.stride
    repeating, ambiguous = _ambiguous_cells(observation, geometry)
    measured, measured_error = measure_parallax(viewpoints, edges, np.where(sure, stereo, np.float32(-1)), geometry)

    # A level line among tiles has so many like it that the rig's pitch can make up for any depth.
    parallax, error = measured.copy(), np.where(repeating & level, 2 * measured_error, measured_error)
    precise = error < thresholds.MAX_PARALLAX_ERROR * parallax + RIGHT_WITHIN_PX / 2
    # An upright edge that is really there shows at that disparity in the events. Otherwise it has moved by itself.
    tested = precise & ~level & (repeating | apart(parallax, stereo, error))
    reverse = slides_both_ways(viewpoints, observation.since_ns, tested, parallax, geometry)
    on_grid = parallax / stride, error / stride, stereo / stride
    matched, fit, stereo_fit = best_match_near(observation, tested, reverse, *on_grid)
    confirmed = tested & (fit > np.maximum(thresholds.MIN_CELL_AGREEMENT, thresholds.MIN_RIVAL_SHARE * stereo_fit))
    parallax[confirmed], error[confirmed] = matched[confirmed] * stride, RIGHT_WITHIN_PX

    differs, trusted = apart(parallax, stereo, error), sure & ~ambiguous
    believed = confirmed | (level & precise) | (np.isfinite(error) & ~repeating & (level | ~differs))
    placed = _in_a_line(parallax * (believed & precise)) & (differs | ~trusted)

    # A pattern or a level edge goes on where it is too faint to measure, and what shows through its gaps is easily
    # taken for it. So its surroundings count as being just as near.
    around_pattern = _spread(repeating.view(np.uint8), thresholds.PATTERN_MARGIN)
    pattern = _spread(parallax * (placed & confirmed & repeating), thresholds.PATTERN_REACH) * around_pattern
    bar = _spread(parallax * (placed & differs & level & ambiguous), thresholds.LEVEL_EDGE_REACH)
    behind_pattern, behind_bar = (edges.cells & (near > stereo) & apart(near, stereo) for near in (pattern, bar))

    by_stereo = trusted & ~(believed & differs)
    likely_error = thresholds.LIKELY_PARALLAX_ERROR * np.minimum(error, measured_error)
    borne_out = (believed | repeating) & ~apart(parallax + likely_error, stereo)
    bounded = np.where(repeating, placed & (pattern > 0), believed)
    disparity = np.where(placed, parallax, np.where(by_stereo, stereo, UNKNOWN))
    nearest = np.where(by_stereo, stereo + RIGHT_WITHIN_PX, np.where(bounded, parallax + error, UNKNOWN))
    nearest = np.maximum(nearest, (1 + thresholds.MARK_ERROR) * np.maximum(pattern, bar))
    wrong = (placed & differs) | ((behind_bar | repeating | behind_pattern) & ~borne_out)
    return EdgeDepths(
        disparity, nearest, pattern, placed, wrong | (ambiguous & ~borne_out), wrong, measured, measured_error
    )


def apart(disparity: np.ndarray, stereo: np.ndarray, error: np.ndarray | float = RIGHT_WITHIN_PX) -> np.ndarray:
    """Whether these are two different surfaces."""
    return np.abs(disparity - stereo) > error + RIGHT_WITHIN_PX + thresholds.OTHER_SURFACE * stereo


def _ambiguous_cells(observation: Observation, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Those in a repeating pattern, and those that are either in one or on a long, level edge."""
    edges, frames = observation.edges, observation.frames
    if frames and frames.mostly_still:  # what stands still makes no events, and so cannot be mismatched
        edges = Edges(observation.grey, observation.visible & ~grow(frames.still, 1))
    max_period = int(geometry.max_disparity / geometry.view.stride)
    repeats = edges.cells & (repetition(edges, max_period) > thresholds.MAX_REPETITION)
    # Where a pattern is narrow, the network sees both of its ends, and they tell the periods apart.
    whole = cv2.morphologyEx(
        repeats.view(np.uint8), cv2.MORPH_CLOSE, np.ones(thresholds.PATTERN_MARGIN[::-1], np.uint8)
    )
    wide = cv2.morphologyEx(whole, cv2.MORPH_OPEN, np.ones((1, thresholds.MIN_PATTERN_WIDTH), np.uint8))
    repeating = repeats & wide.view(bool)
    return repeating, repeating | long_level(edges)


def _spread(values: np.ndarray, window: tuple[int, int]) -> np.ndarray:
    return cv2.dilate(values, np.ones(window[::-1], np.uint8))


def _in_a_line(disparity: np.ndarray) -> np.ndarray:
    """Cells with at least a line of others around them at about their own disparity. A false match is short."""
    padded, (rows, columns) = np.pad(disparity, _LINE // 2), disparity.shape
    around = [padded[y : y + rows, x : x + columns] for y in range(_LINE) for x in range(_LINE)]
    return (np.abs(np.stack(around) - disparity) < thresholds.OTHER_SURFACE * disparity).sum(0) >= _LINE

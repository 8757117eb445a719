"""The figures on which depth, marks and rays are given or withheld. Disparities are in view pixels.

How a step takes its measurements, such as the size of a window, stands in that step's own file.
"""

# The frame
BLACK, WHITE = 10, 250  # grey levels beyond which a frame shows nothing
MIN_EXPOSED_SHARE = 0.05  # of the frame
MIN_EDGE = 2.0  # grey levels per grid pixel: above smoothed noise and the grain of paint. Less is blank
MAX_REPETITION = 0.5  # along a row. Irregular textures reach 0.4, and pickets before a busy background 0.6
MIN_PATTERN_WIDTH = 31  # cells: about twice the disparity range

# Both cameras
# Real sensors that see one scene correlate by 0.5 and more. The best local match between two scenes reaches 0.2.
MIN_AGREEMENT = 0.3
MIN_ONE_FRAME_AGREEMENT = 0.2  # both figures are lower where the change must be guessed
MIN_MOVING_SHARE = 0.02  # of the sensor, to blame the rig: agreement also fades at the end of every gentle stop
MIN_MARKED_PIXELS = 16  # of the grid: fewer are strays

# Each pixel
MARK_CONFIDENCE = 0.7  # of being within 2 px, which makes it far likelier to be within the tenth that a mark needs
MAX_TUNING_ERROR = 1.0  # by which the uncertainty of timing and mount may move a disparity: half of "right"
MARK_ERROR = 0.1  # share of its disparity by which a mark may be off
MAX_PARALLAX_ERROR = 0.18  # as a share of its disparity, for a mark
LIKELY_PARALLAX_ERROR = 0.5  # share of the stated error that real ones have. Rays allow for all of it
MIN_CELL_AGREEMENT = 0.5  # correlation of the cameras around an edge, to confirm its parallax
MIN_RIVAL_SHARE = 0.8  # of the correlation at the network's own disparity
OTHER_SURFACE = 0.15  # share by which two disparities must differ, beyond their errors, to be different things

# The way ahead
MAX_UNSEEN_SHARE = 0.5  # of the middle of the view
HARMLESS_DISTANCE = 3  # near limits, beyond which there is time to measure what is not marked yet
MARK_REACH = 0.25  # share of the view's sides, across which a mark also stands for what is no nearer
MIN_KEPT_SHARE = 0.05  # of the view, to call it working
MIN_SEEN_SHARE = 0.1  # of the whole view

# Earlier marks, in metres
VOXEL_M = 0.1  # the longest side of one in config/nav2.yaml: a ray that passes this near a mark can erase it
MARK_SIZE_M = 0.03  # around a mark, all of which must be seen free for it to be gone
FLOOR_M = 0.15  # the height below which it leaves marks out. Nothing is ever seen behind those
REMEMBERED_M = 3.0  # from the camera: as far as Nav2's recoveries keep them

# Cells, across and down, over which what was found in one is taken to go on
PATTERN_MARGIN = (13, 11)  # a pattern, past where it is distinct enough to be recognised
PATTERN_REACH = (71, 21)  # its depth: far along the rows, as its middle shows no parallax, but less far down a floor
LEVEL_EDGE_REACH = (51, 3)  # a level edge that the network missed, past where it fades into its background

# Standing still. Lengths are in near limits, so that they suit a rig of any size.
STILL_SPEED = 0.08  # near limits per second; a slower rig makes too few events
STILL_TURN = 0.02  # rad/s
MAX_HELD_TRAVEL = 1.0  # since a pixel was measured: by then the rig has reached what was at the near limit
MIN_INTRUDER_SHARE = 0.01  # of the view: a broom handle at the near limit

"""Keeps Nav2's recoveries from erasing what the camera can no longer see. The launch file imports this.

A lidar marks everything around the robot again at once. The camera has lost a bar from its view by the time the robot
stands before it, so there the costmap is the only memory.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

STOCK_TREES = {
    "default_nav_to_pose_bt_xml": "behavior_trees/navigate_to_pose_w_replanning_and_recovery.xml",
    "default_nav_through_poses_bt_xml": "behavior_trees/navigate_through_poses_w_replanning_and_recovery.xml",
}
_CLEAR_ALL, _CLEAR_FAR = "ClearEntireCostmap", "ClearCostmapExceptRegion"
_KEPT_SIDE_M = 6.0  # of a square around the robot: a view 50 degrees high loses what is 1.4 m above it at 3 m


def copy_keeping_near_marks(source: Path, folder: Path, share_of: Callable[[str], Path]) -> Path:
    """Copy a tree, and those that it includes, into `folder`. `share_of` gives a package's share folder."""
    try:
        tree = ElementTree.parse(source)
    except (OSError, ElementTree.ParseError) as error:
        raise RuntimeError(f"cannot read the behaviour tree {source}: {error}") from error
    for include in tree.iterfind("include"):
        package = include.attrib.pop("ros_pkg", "")
        included = (share_of(package) if package else source.parent) / include.attrib["path"]
        include.set("path", str(copy_keeping_near_marks(included, folder, share_of)))
    for node in tree.iterfind("BehaviorTree//*"):
        if _CLEAR_ALL in (node.tag, node.get("ID")):
            service = node.get("service_name", "").replace("clear_entirely_", "clear_except_")
            node.tag = _CLEAR_FAR
            node.attrib.pop("ID", None)
            node.attrib |= {"service_name": service, "reset_distance": str(_KEPT_SIDE_M)}
    with tempfile.NamedTemporaryFile(dir=folder, prefix=f"{source.stem}_", suffix=".xml", delete=False) as copy:
        tree.write(copy, encoding="utf-8")
    return Path(copy.name)

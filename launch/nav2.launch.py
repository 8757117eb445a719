"""Nav2's stock navigation with this camera beside the lidar. It also takes every argument of stereo.launch.py."""

import atexit
import math
import os
import re
import shutil
import tempfile
from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_path
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.frontend.parse_substitution import parse_substitution
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.utilities import perform_substitutions
from launch_ros.actions import Node, SetRemap

from bicmp_ros.behaviour_trees import STOCK_TREES, copy_keeping_near_marks
from bicmp_ros.environment import config_folder
from bicmp_ros.nav2_parameters import base_frame_of, hand_over_to_guard, with_camera
from launch import LaunchDescription

ARGUMENTS = {
    "nav2_params": ("", "your Nav2 parameter file; else Nav2's stock one"),
    "map": ("", "a map to localise in with AMCL; else run your own SLAM or localisation"),
    "mount": ("", "'x y z roll pitch yaw' of the frame camera on the robot, in metres and radians; else from your TF"),
    "camera_frame": ("", "the frame_id of the frame camera's images, which mount needs"),
    "creep_speed": ("0.15", "m/s allowed under the lidar's watch until the first cloud; 0 allows no motion"),
    "cloud_timeout": ("0.5", "seconds from the newest cloud's stamp until the robot stops"),
}
AXES = ("x", "y", "z", "roll", "pitch", "yaw")
TO_OPTICAL_AXES = (0, 0, 0, -math.pi / 2, 0, -math.pi / 2)


def generate_launch_description():
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])


def start(context):
    arguments = {name: value for name, value in context.launch_configurations.items() if isinstance(value, str)}
    clock = {"use_sim_time": arguments.get("use_sim_time", "").lower() in ("true", "1")}
    parameters = nav2_parameters(arguments)
    guard = hand_over_to_guard(parameters) | {name: arguments[name] for name in ("creep_speed", "cloud_timeout")}
    folder = Path(tempfile.mkdtemp(prefix="bicmp_nav2_"))
    atexit.register(shutil.rmtree, folder)
    keep_near_marks(parameters, folder, context)
    params_file = folder / "nav2.yaml"
    params_file.write_text(yaml.safe_dump(parameters))

    nav2 = {"params_file": str(params_file), "use_sim_time": str(clock["use_sim_time"])}
    stock = get_package_share_path("nav2_bringup") / "launch"
    humble = os.environ.get("ROS_DISTRO") == "humble"
    # Humble's smoother and recovery behaviours write straight to the base. The first rule for a name is the one used.
    detours = {
        "velocity_smoother:cmd_vel_smoothed": guard["cmd_vel_in_topic"],
        "behavior_server:cmd_vel": "cmd_vel_nav",
    }
    camera = {name: value for name, value in arguments.items() if name not in ARGUMENTS}
    actions = [
        include(Path(__file__).with_name("stereo.launch.py"), camera),
        include(stock / "navigation_launch.py", nav2, detours if humble else {}),
        Node(package="bicmp_ros", executable="guard_node", parameters=[guard | clock], output="screen"),
        *mount_transforms(arguments, base_frame_of(parameters)),
    ]
    if arguments["map"]:
        actions.append(
            include(stock / "localization_launch.py", nav2 | {"map": str(Path(arguments["map"]).expanduser())})
        )
    return actions + (collision_monitor(str(params_file), clock) if humble else [])


def nav2_parameters(arguments):
    stock = get_package_share_path("nav2_bringup") / "params/nav2_params.yaml"
    path = Path(arguments["nav2_params"] or stock).expanduser()
    prefix = "/".join(["", *filter(None, arguments.get("namespace", "").split("/")), "bicmp/"])
    camera = yaml.safe_load((config_folder() / "nav2.yaml").read_text().replace("/bicmp/", prefix))
    # Kilted's stock file has these placeholders, which its navigation_launch.py does not fill in.
    text = re.sub(r"(KEEPOUT|SPEED)_ZONE_ENABLED", "false", path.read_text())
    try:
        return with_camera(yaml.safe_load(text), camera)
    except (KeyError, TypeError) as error:
        raise RuntimeError(f"{path} is not a whole Nav2 parameter file, with both costmaps: {error!r}") from error


def keep_near_marks(parameters, folder, context):
    navigator = parameters.setdefault("bt_navigator", {}).setdefault("ros__parameters", {})
    for name, stock in STOCK_TREES.items():
        if navigator.get(name):  # it may hold a $(find-pkg-share ...)
            source = Path(perform_substitutions(context, parse_substitution(navigator[name])))
        else:
            source = get_package_share_path("nav2_bt_navigator") / stock
        navigator[name] = str(copy_keeping_near_marks(source, folder, get_package_share_path))


def include(path, arguments, remappings=None):
    """With only these arguments: Nav2 and the stereo node both have a params_file and an autostart."""
    rules = [SetRemap(name, target) for name, target in (remappings or {}).items()]
    source = PythonLaunchDescriptionSource(str(path))
    return GroupAction([*rules, IncludeLaunchDescription(source, launch_arguments=arguments.items())], forwarding=False)


def mount_transforms(arguments, base_frame):
    if not arguments["mount"]:
        return []
    pose = arguments["mount"].replace(",", " ").split()
    if len(pose) != len(AXES) or not arguments["camera_frame"]:
        raise RuntimeError(f"mount needs six numbers, {' '.join(AXES)}, and camera_frame:=FRAME_ID beside it")

    def link(parent, child, values):
        words = [word for axis, value in zip(AXES, values, strict=True) for word in (f"--{axis}", str(float(value)))]
        words += ["--frame-id", parent, "--child-frame-id", child]
        return Node(package="tf2_ros", executable="static_transform_publisher", arguments=words)

    return [link(base_frame, "bicmp_mount", pose), link("bicmp_mount", arguments["camera_frame"], TO_OPTICAL_AXES)]


def collision_monitor(params_file, clock):
    """Humble's stock launch file starts none."""
    managed = {"autostart": True, "node_names": ["collision_monitor"]}
    return [
        Node(package="nav2_collision_monitor", executable="collision_monitor", parameters=[params_file, clock]),
        Node(
            package="nav2_lifecycle_manager",
            executable="lifecycle_manager",
            name="lifecycle_manager_collision_monitor",
            parameters=[managed | clock],
        ),
    ]

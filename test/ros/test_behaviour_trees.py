from xml.etree import ElementTree

import pytest

from bicmp_ros.behaviour_trees import copy_keeping_near_marks

LOCAL, GLOBAL = (f'service_name="{name}_costmap/clear_entirely_{name}_costmap"' for name in ("local", "global"))


def write_tree(path, nodes, beside=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'<root>{beside}<BehaviorTree ID="Main"><Sequence>{nodes}</Sequence></BehaviorTree></root>')
    return path


def nodes_of(path):
    return [(node.tag, node.attrib) for node in ElementTree.parse(path).iterfind("BehaviorTree/Sequence/*")]


def clearing_far(name, /, **attributes):
    ports = {"service_name": f"{name}_costmap/clear_except_{name}_costmap", "reset_distance": "6.0"}
    return "ClearCostmapExceptRegion", ports | attributes


def test_a_recovery_clears_only_what_is_far_in_either_way_of_writing_it(tmp_path):
    nodes = f'<ClearEntireCostmap name="first" {LOCAL}/><Action ID="ClearEntireCostmap" {GLOBAL}/><Spin a="{{b}}"/>'
    source = write_tree(tmp_path / "tree.xml", nodes)
    before = source.read_text()
    copy = copy_keeping_near_marks(source, tmp_path, share_of=None)
    assert nodes_of(copy) == [clearing_far("local", name="first"), clearing_far("global"), ("Spin", {"a": "{b}"})]
    assert source.read_text() == before


def test_included_trees_are_still_found_and_keep_near_marks_too(tmp_path):
    write_tree(tmp_path / "mine/part.xml", f"<ClearEntireCostmap {LOCAL}/>")
    write_tree(tmp_path / "package/part.xml", f"<ClearEntireCostmap {GLOBAL}/>")
    includes = '<include path="./part.xml"/><include ros_pkg="package" path="part.xml"/>'
    copy = copy_keeping_near_marks(write_tree(tmp_path / "mine/tree.xml", "", includes), tmp_path, tmp_path.joinpath)
    parts = [nodes_of(include.get("path")) for include in ElementTree.parse(copy).iterfind("include")]
    assert parts == [[clearing_far("local")], [clearing_far("global")]]


@pytest.mark.parametrize("name", ["missing.xml", "broken.xml"])
def test_a_tree_that_cannot_be_read_is_named(tmp_path, name):
    write_tree(tmp_path / "broken.xml", "<Spin>")
    with pytest.raises(RuntimeError, match=name):
        copy_keeping_near_marks(tmp_path / name, tmp_path, share_of=None)

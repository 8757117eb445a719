import json
import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from bicmp_core.runtime import selection

BINDINGS = Path(__file__).parents[2] / "build/tensorrt-bindings" / sys.implementation.cache_tag


@pytest.fixture(autouse=True)
def engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/bicmp/engines"


@cache
def real_api(version):
    python, module, environment = sys.executable, "tensorrt_bindings", dict(os.environ)
    if version == "installed":
        module = next(filter(find_spec, ("tensorrt_rtx", "tensorrt")), None) or pytest.skip("no TensorRT is installed")
    elif (BINDINGS / version).is_dir():
        python, environment["PYTHONPATH"] = BINDINGS / version / "python", str(BINDINGS / version)
    else:
        pytest.skip(f"no TensorRT {version} bindings: run scripts/tensorrt_bindings.sh")
    script = Path(__file__).with_name("describe_bindings.py")
    return json.loads(subprocess.check_output([python, script, module], env=environment))


@pytest.fixture
def stand_in(request, monkeypatch):
    """A machine that seems to have a GPU and TensorRT. Parametrise it indirectly to choose the version."""
    real_driver = pytest.importorskip("cuda.bindings.driver")
    import gpu_stand_ins

    from bicmp_core.runtime import cuda, tensorrt_backend, tensorrt_library

    driver = gpu_stand_ins.Driver(real_driver)
    trt = gpu_stand_ins.tensorrt(real_api(getattr(request, "param", "installed")), driver)
    monkeypatch.setattr(cuda, "driver", driver)
    monkeypatch.setattr(tensorrt_backend, "load_library", lambda: tensorrt_library.Library(trt))
    monkeypatch.setattr(selection, "has_gpu", lambda: True)
    monkeypatch.setattr(selection, "find_spec", lambda name: name not in ("torch", "openvino"))
    return SimpleNamespace(driver=driver, trt=trt, trace=trt.trace)

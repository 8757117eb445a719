# Each target sets up what it needs in .venv: on top of a sourced ROS 2, or else with pinned ROS 2 wheels.

VENV := $(CURDIR)/.venv
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

ifdef ROS_DISTRO
PYTHON ?= python3
VENV_OPTIONS := --system-site-packages
export LD_LIBRARY_PATH := $(VENV)/lib:$(LD_LIBRARY_PATH)
else
# The newest Python for which rclpy and ONNX Runtime have wheels, if it is installed.
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
ROS_WHEELS := --requirement scripts/ros-wheels.txt
endif

# The first line of this file names the release of Jetson Linux, and R36 is JetPack 6.
JETSON := $(shell head -n 1 /etc/nv_tegra_release 2> /dev/null)
JETPACK_6_PINS := $(if $(filter R36,$(JETSON)),'cuda-bindings<13')

INSTALLED := .venv/installed-$(or $(ROS_DISTRO),wheels)
export AMENT_PREFIX_PATH := $(VENV):$(AMENT_PREFIX_PATH)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint gpu-test setup clean

demo: setup
	$(BIN)/python scripts/demo.py runs/demo.png

test: setup lint .venv/tensorrt-bindings
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -rs --numprocesses 2 --dist loadgroup

lint: .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy bicmp_core bicmp_ros

# torch is installed only where there is no TensorRT to test, and never on a Jetson: PyPI's is built for another CUDA,
# and would replace the cuda-bindings that fit the driver.
gpu-test: $(INSTALLED)
	$(PIP) --editable '.[tensorrt]' $(JETPACK_6_PINS) pytest hypothesis
ifeq ($(JETSON),)
	$(BIN)/python -c 'import tensorrt' 2> /dev/null || $(PIP) --editable '.[train]'
endif
	$(BIN)/python -m pytest -rs test/runtime
	$(BIN)/python benchmarks/gpu.py

setup: .venv/messages

clean:
	rm -rf .venv build

$(INSTALLED): setup.py scripts/ros-wheels.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(PIP) --upgrade 'pip>=23'
	$(PIP) --editable . $(ROS_WHEELS)
	touch $@

.venv/messages: $(INSTALLED) CMakeLists.txt scripts/build_messages.py $(wildcard msg/* config/* launch/*.py)
	$(BIN)/python scripts/build_messages.py
	touch $@

.venv/test-tools: $(INSTALLED) scripts/test-requirements.txt
	$(PIP) --editable '.[train,tensorrt]' --requirement scripts/test-requirements.txt
	touch $@

.venv/tensorrt-bindings: $(INSTALLED) scripts/tensorrt_bindings.sh
	scripts/tensorrt_bindings.sh $(BIN)/python
	touch $@

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Lint, types and every test, on the ROS 2 wheels.
  make-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make test
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  # The steps of docs/install.md, and the nodes' tests, on ROS 2 from apt.
  colcon:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size 1g  # each process asks for a 64 MB segment, which is all that Docker gives by default
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/bicmp_ros
      - name: Install the dependencies
        run: |
          source /opt/ros/${{ matrix.distro }}/setup.bash
          apt-get update
          rosdep update --rosdistro ${{ matrix.distro }}
          rosdep install --from-paths src --ignore-src -y
          python3 -m venv --system-site-packages ~/bicmp_venv
          ~/bicmp_venv/bin/pip install ./src/bicmp_ros 'pytest>=8' 'hypothesis>=6.100'
      - name: Build
        run: |
          source /opt/ros/${{ matrix.distro }}/setup.bash
          source ~/bicmp_venv/bin/activate
          colcon build --cmake-args -DPython3_EXECUTABLE="$(which python)"
      - name: Test
        run: |
          source install/setup.bash
          colcon test --event-handlers console_direct+
          colcon test-result --verbose

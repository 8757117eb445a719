#!/usr/bin/env bash
# Installs NVIDIA's Python bindings of TensorRT 8.6, 10.3 and 11 under build/, for the tests to check our calls against.
# TensorRT's own libraries are gigabytes. The bindings import, and show their classes, against ones that do nothing.
# Usage: scripts/tensorrt_bindings.sh [PYTHON]
set -euo pipefail
python=${1:-python3}
root=$(dirname "$0")/../build/tensorrt-bindings/$("$python" -c 'import sys; print(sys.implementation.cache_tag)')

for entry in 8.6=tensorrt-bindings==8.6.1 10.3=tensorrt-cu12-bindings==10.3.0 11=tensorrt-cu13-bindings==11.4.0.106; do
    version=${entry%%=*} folder=$root/${entry%%=*}
    [ -e "$folder/python" ] && continue
    rm -rf "$folder" "$folder.partial"
    # The older bindings have no wheels for a new Python, but may for the system's.
    for reader in "$python" /usr/bin/python3 ""; do
        [ -n "$reader" ] && "$python" -m pip install --quiet --no-deps --only-binary :all: --target "$folder.partial" \
            --python-version "$("$reader" -c 'import platform; print(platform.python_version())')" \
            "${entry#*=}" 2> /dev/null && break
    done
    if [ -z "$reader" ]; then
        echo "no TensorRT $version bindings for these Pythons and this processor: their test will be skipped" >&2
        continue
    fi
    ln -s "$("$reader" -c 'import sys; print(sys.executable)')" "$folder.partial/python"
    module=$folder.partial/tensorrt_bindings/tensorrt.so
    for library in $(readelf --dynamic "$module" | grep -o 'libnv[a-z_]*\.so\.[0-9]*'); do
        nm --dynamic --undefined-only "$module" |
            awk '$1 == "U" && $2 !~ /@|Py|^dl/ { print "int " $2 "(void) { return 0; }" }' |
            cc -shared -x c - -o "$(dirname "$module")/$library"
    done
    mv "$folder.partial" "$folder"
done

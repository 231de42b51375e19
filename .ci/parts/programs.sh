#!/bin/bash
# Real programs that come as one package, each in a folder of its own.
set -euo pipefail
parts=${CADUCEUS_TEST_PARTS:-/opt/caduceus-test-parts}

# These need only the system's git and C library.
conda_forge() { micromamba create --yes --quiet --no-deps --prefix "$1" -c conda-forge "$2=$3"; }
pypi() { /usr/bin/python3 -m venv "$1" && "$1/bin/pip" install --quiet "$2==$3"; }

part() {
    local program=$1 source=$2 package=$3 version=$4
    local folder=$parts/$program-$version
    [ -x "$folder/bin/$program" ] || "$source" "$folder" "$package" "$version"
    mkdir -p "$parts/bin"
    ln -sfn "$folder/bin/$program" "$parts/bin/$program"
}

part gitea conda_forge gitea 1.25.5
part temporal conda_forge temporalio-cli 1.7.0
part hermes pypi hermes-agent 0.19.0
part uv pypi uv 0.14.0

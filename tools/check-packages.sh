#!/usr/bin/env bash
# Builds what would be published, and uses it as a stranger would, outside the checkout.
#
#   tools/check-packages.sh [CHECK...]
#
# wheel          dist/ gets a manylinux abi3 wheel, which runs the demo with NumPy alone
# sdist          the same for the source distribution
# git            the same for `pip install git+file://...`, of the last commit
# oldest         the wheel in dist/ passes the tests on the oldest declared version of each library
# crate          `cargo package`
# platforms      `cargo check` with every feature for macOS and Windows; needs micromamba
# free-threaded  $FREE_THREADED_PYTHON builds a wheel and passes the tests with the GIL off
#
# With no argument it runs all but the last. $PYTHON must be 3.11 for the oldest libraries to install.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
# One directory for every build, so that dependencies compile once.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 NODEVICE_SELECT=1

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# environment PYTHON REQUIREMENT...: makes a clean one, and enters it.
environment() {
    "$1" -m venv "$scratch/$check"
    cd "$scratch/$check"
    PATH=$PWD/bin:$PATH
    pip install "pip>=25.1"
    pip install "${@:2}"
}

runs_with_numpy_alone() {
    environment "$python" "$1"
    diff <(PIP_QUIET=0 pip freeze | grep -oE '^[a-z0-9_-]+') <(printf 'elliptope\nnumpy\n')
    python "$root/examples/demo.py"
}

passes_the_tests() {
    python -m pytest -q -p no:cacheprovider "$root/tests/python" "$@"
}

build() {
    (cd "$root" && maturin "$@")
}

check_wheel() {
    rm -f "$root"/dist/*.whl
    build build --release --locked --strip --out dist
    runs_with_numpy_alone "$root"/dist/*-abi3-manylinux*.whl
}

check_sdist() {
    rm -f "$root"/dist/*.tar.gz
    build sdist --out dist
    runs_with_numpy_alone "$root"/dist/*.tar.gz
}

check_git() {
    runs_with_numpy_alone "git+file://$root"
}

check_oldest() {
    # Each "name>=version" or "name[extra]>=version" becomes name==version.
    grep -oE '"[a-z]+(\[[a-z]+\])?>=[0-9.]+"' "$root/pyproject.toml" |
        sed -E 's/"([a-z]+).*>=(.*)"/\1==\2/' | sort -u | tee "$scratch/oldest.txt"
    environment "$python" --constraint "$scratch/oldest.txt" "$root"/dist/*.whl torch pyro-ppl \
        --group "$root/pyproject.toml:test"
    # Old libraries use what their own dependencies have since deprecated, and NumPy 1.24.0 warns
    # when pandas writes NaN as text.
    passes_the_tests -W ignore::DeprecationWarning \
        -W "ignore:invalid value encountered in cast:RuntimeWarning:pandas.core.internals.blocks"
}

check_crate() {
    cd "$root"
    cargo package --locked --allow-dirty
}

check_platforms() {
    # A standard library serves only the compiler that built it, so conda-forge supplies both.
    local rust=$scratch/rust targets=(aarch64-apple-darwin x86_64-apple-darwin x86_64-pc-windows-msvc)
    micromamba create -y -q -p "$rust" -c conda-forge rust=1.94.0 "${targets[@]/#/rust-std-}"
    cd "$root"
    PATH=$rust/bin:$PATH RUSTFLAGS="--deny warnings" PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1 \
        cargo check --locked --all-features "${targets[@]/#/--target=}"
}

check_free-threaded() {
    environment "${FREE_THREADED_PYTHON:?name a free-threaded CPython}" \
        --group "$root/pyproject.toml:build" --group "$root/pyproject.toml:test-core"
    build build --release --locked --interpreter "$PWD/bin/python" --out "$PWD/dist"
    pip install dist/*.whl
    python -W error -c 'import sys, elliptope; assert not sys._is_gil_enabled()'
    passes_the_tests
}

[ $# -gt 0 ] || set -- wheel sdist git oldest crate platforms
for check; do
    printf '\n== %s\n' "$check"
    ("check_$check")
done

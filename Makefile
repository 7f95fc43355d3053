# Every target does its own set-up in $(VENV), and needs only Rust and Python 3.11 or later.

PYTHON ?= python3
VENV ?= .venv
# What runs the Python tests. Another must already have the test group of pyproject.toml.
INTERPRETER ?= $(python)

python := $(VENV)/bin/python
install := $(python) -m pip install --quiet --disable-pip-version-check
features := gpu,posterior,repair
# The directories are listed too, so that deleting a file also rebuilds.
sources := Cargo.toml Cargo.lock build.rs pyproject.toml $(shell find src)

export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
# maturin refuses to choose between two environments.
unexport CONDA_PREFIX
# Mesa's device-selection layer complains when there is no display.
export NODEVICE_SELECT := 1

.PHONY: demo test test-rust test-python lint bench docs check-packages clean
# cargo already uses every core, and two pips must not share an environment.
.NOTPARALLEL:

demo: $(VENV)/.built $(VENV)/.group-demo
	$(python) examples/demo.py

test: test-rust test-python

test-rust:
	cargo test --locked --features $(features)

# Each core runs tests of its own, so BLAS threads would only wait for each other.
test-python: $(VENV)/.built $(VENV)/.group-test
	OMP_NUM_THREADS=1 PYTHONPATH=$(abspath python) \
		$(INTERPRETER) -m pytest --numprocesses auto --dist worksteal

# With --examples, rustdoc sees the dependencies as clippy did, and does not check them again.
lint: $(VENV)/.group-test $(VENV)/.group-lint
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- --deny warnings
	cargo clippy --locked --all-targets -- --deny warnings
	RUSTDOCFLAGS="--deny warnings" cargo doc --locked --no-deps --all-features --lib --examples
	$(python) -m ruff check
	$(python) -m ruff format --check
	$(python) -m mypy

bench: $(VENV)/.built $(VENV)/.group-bench
	$(python) benches/compare.py --peers numpy scipy torch torch-compiled numpyro statsmodels cvxpy
	cargo bench --locked

docs: $(VENV)/.built $(VENV)/.group-docs
	$(python) tools/reference.py site
	cargo doc --locked --no-deps --features $(features)

check-packages: $(VENV)/.tools
	bash tools/check-packages.sh

clean:
	cargo clean
	rm -rf $(VENV) dist site python/elliptope/_core*.so

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python is older than 3.11: name a newer one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

# pip has read dependency groups since 25.1.
$(VENV)/.tools: $(VENV)/pyvenv.cfg
	$(install) "pip>=25.1"
	$(install) --group build
	@touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.tools
	$(install) --group $*
	@touch $@

$(VENV)/.built: $(sources) $(VENV)/.tools
	$(VENV)/bin/maturin develop --release --locked
	@touch $@

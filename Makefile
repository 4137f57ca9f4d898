# Given Rust, Python and micromamba, each target installs the rest of what it needs.
# Those that start sandboxes need root, and use sudo for it.

# sudo keeps PATH, so that tests find the programs that you have.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")
VENV := $(CURDIR)/target/venv
IN_E2E := cd e2e && $(AS_ROOT) env PYTHONDONTWRITEBYTECODE=1
PROFILE ?= release
image bench: PROFILE = dist
CORELANE_BIN ?= target/$(PROFILE)
# These run the programs of the unit tests' build, to spare a second one.
test e2e: CORELANE_BIN = target/debug
WITH_PROGRAMS = $(IN_E2E) CORELANE_BIN=$(CORELANE_BIN)
RUN_PYTEST = $(WITH_PROGRAMS) $(VENV)/bin/pytest
ON_THIS_MACHINE := --ignore=tests/cluster --ignore=tests/slow
PREFIX ?= /usr/local
AS_INSTALLER = $(shell mkdir -p "$(PREFIX)/bin" 2>/dev/null && test -w "$(PREFIX)/bin" || echo sudo)
# With --workspace, all targets share their dependencies' builds.
BUILD = cargo build --profile $(PROFILE) --workspace --locked
# Quoted, so that a missing tool fails instead of leaving its first argument to be run.
tool = "$$($(IN_E2E) python3 -m harness.tools $(1))"

.PHONY: help install example demo docs quick test e2e test-cluster bench fuzz image lint format release
.PHONY: test-rust test-tools lint-rust lint-rest debug command prerequisites node-tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

install: command ## Copy corelane into PREFIX/bin, also as a plugin for kubectl
	$(AS_INSTALLER) install -D $(CORELANE_BIN)/corelane "$(PREFIX)/bin/corelane"
	$(AS_INSTALLER) ln --symbolic --force corelane "$(PREFIX)/bin/kubectl-corelane"

example: node-tools ## Build the image of the example function, and install what runs it
	$(IN_E2E) python3 -m demo.example

demo: command ## Send one burst under four strategies, and compare them
	$(WITH_PROGRAMS) python3 -m demo

quick: prerequisites ## Unit and property tests: no root, no containers
	cargo test --workspace --locked

test: prerequisites ## All that CI runs, with one test on a real cluster
	$(MAKE) --jobs test-rust test-tools
	$(MAKE) lint-rest
	$(RUN_PYTEST) $(ON_THIS_MACHINE) -m 'not alone' --numprocesses=auto
	$(RUN_PYTEST) $(ON_THIS_MACHINE) -m alone
	$(RUN_PYTEST) tests/cluster -m smoke

test-rust:
	$(MAKE) --jobs=1 lint-rust debug quick

test-tools: $(VENV)/installed
	$(IN_E2E) $(VENV)/bin/python -m harness.prepare

e2e: debug node-tools $(VENV)/installed ## The end-to-end tests that need no guest; PYTEST='-k pool' picks some
	$(RUN_PYTEST) $(ON_THIS_MACHINE) $(PYTEST)

test-cluster: release example $(VENV)/installed ## The slow tests, most on a node in a QEMU guest
	$(RUN_PYTEST) tests/slow tests/cluster $(PYTEST)

bench: release node-tools $(VENV)/installed ## Run the benchmarks; BENCH=--help lists them
	$(WITH_PROGRAMS) $(VENV)/bin/python -m benchmarks $(BENCH)

fuzz: prerequisites ## Fuzz every parser; FUZZ=--help lists the options
	cd e2e && PYTHONDONTWRITEBYTECODE=1 python3 -m fuzz $(FUZZ)

image: prerequisites ## Build the container image as an OCI layout in target/image
	$(BUILD) --bin corelane --bin corelane-agent --bin corelane-operator
	$(WITH_PROGRAMS) python3 -m harness.product_image

docs: command $(VENV)/installed ## Generate the CRDs and the manual's reference pages
	UPDATE_CRDS=1 cargo test --workspace --locked --test definitions
	$(WITH_PROGRAMS) $(VENV)/bin/python -m reference

lint: lint-rust lint-rest ## Run every formatter's check and every linter

lint-rust: prerequisites
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- --deny warnings

lint-rest: prerequisites $(VENV)/installed
	cd e2e && $(VENV)/bin/ruff format --check && $(VENV)/bin/ruff check && $(VENV)/bin/mypy
	$(call tool,shellcheck) .ci/run $(shell git ls-files '*.sh')
	$(call tool,helm) lint --strict charts/corelane
	$(call tool,actionlint) -shellcheck $(call tool,shellcheck) .github/workflows/*.yml

format: $(VENV)/installed ## Format all code
	cargo fmt --all
	cd e2e && $(VENV)/bin/ruff format

release: prerequisites ## Build the programs into target/release
	$(BUILD) --bins

# With the tests' targets, dependencies get the features that `cargo test` gives them.
debug: prerequisites
	cargo build --workspace --all-targets --locked

command: prerequisites
	$(BUILD) --bin corelane

prerequisites:
	@command -v cargo >/dev/null || { echo "Corelane needs Rust 1.95: see https://rustup.rs" >&2; exit 1; }
	@mkdir -p target/e2e
	@command -v protoc >/dev/null || ($(IN_E2E) python3 -m harness.tools protoc)

# These are first used inside network namespaces, from which nothing can be installed.
node-tools: prerequisites
	@$(IN_E2E) python3 -m harness.tools containerd runc ip nft >/dev/null

$(VENV)/installed: e2e/requirements.txt
	python3 -c 'import ensurepip' || { $(AS_ROOT) apt-get update && $(AS_ROOT) apt-get install --yes python3-venv; }
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

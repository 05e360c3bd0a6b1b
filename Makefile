# Any release of conda-forge's kubernetes-server from 1.29 on; the oldest that is tested is 1.29.4.
K8S_VERSION ?= 1.34.3
export K8S_VERSION

# The path of a pinned tool, which is fetched on first use.
tool = "$$(scripts/tools.py $(1))"
SHELL_SCRIPTS = .ci/run $(shell find . -name '*.sh' -not -path './target/*' -not -path './.tools/*')
PYTHON_SCRIPTS = $(shell find . -name '*.py' -not -path './target/*' -not -path './.tools/*')

.PHONY: test
test: tools lint
	cargo test --locked --profile simulate --bin metasync
	$(MAKE) simulate SEED=0 FAULTS=20000
	cargo test --locked --test offline --test cluster --test faults

# The tests that need no cluster.
.PHONY: quick
quick:
	cargo test --locked --profile simulate --bin metasync -- --skip on_a_real_server
	cargo test --locked --test offline

# A tour on a throwaway control plane. With KEEP=1 it stays up afterwards, until Ctrl-C.
.PHONY: demo
demo:
	cargo build --locked
	scripts/demo.py $(if $(filter-out 0,$(KEEP)),--keep) -- cargo run --locked --quiet --

.PHONY: lint
lint:
	cargo fmt --check
	scripts/import_cycles.py
	cargo clippy --locked --all-targets -- -D warnings
	$(call tool,shellcheck) --external-sources --source-path=SCRIPTDIR $(SHELL_SCRIPTS)
	$(call tool,ruff) format --check $(PYTHON_SCRIPTS)
	$(call tool,ruff) check $(PYTHON_SCRIPTS)
	$(call tool,mypy) --strict $(PYTHON_SCRIPTS)

.PHONY: tools
tools:
	scripts/tools.py etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm helm3 jq promtool shellcheck ruff mypy

# Regenerates crds/, and the chart's copy of it, from the Rust types.
.PHONY: crds
crds:
	UPDATE_CRDS=1 cargo test --bin metasync crds_are_current
	cp crds/*.yaml charts/metasync/files/crds/

# The image and the chart on a real kubelet, and `cargo install`. Needs root and Debian's e2e/packages.txt.
.PHONY: e2e
e2e:
	e2e/run.sh

# The simulator, JOBS seeds at a time, until FAULTS faults have struck. Without SEED, the first is random.
.PHONY: simulate
simulate:
	SEED=$(SEED) FAULTS=$(FAULTS) JOBS=$(JOBS) cargo test --locked --profile simulate --bin metasync -- --ignored --nocapture long_simulation

# The same for the fault test, on a real control plane.
.PHONY: soak
soak:
	SEED=$(SEED) FAULTS=$(or $(FAULTS),500) JOBS=$(JOBS) cargo test --locked --test faults -- --ignored --nocapture soak::

# Every seed of the fault test that has ever failed. With over two for each core, a starved operator misses deadlines.
.PHONY: faults
faults:
	cargo test --locked --test faults -- --include-ignored --skip soak:: --test-threads=$$((2 * $$(nproc)))

# Breaks a copy of the operator on purpose, and expects the simulator to notice, or with REAL=1 the fault test.
# ONLY names some of the breakages.
.PHONY: breakages
breakages:
	scripts/run_breakages.py $(if $(filter-out 0,$(REAL)),--real) $(ONLY)

# For example: make bench BENCH='--sizes 100000 --rows memory'. BENCH=--help lists the options.
.PHONY: bench
bench:
	cargo bench --locked --bench scale -- $(BENCH)

# The engine's CPU and heap for a fleet in memory, with 1,000 Pods in each cluster.
.PHONY: scale
scale:
	CLUSTERS=$(CLUSTERS) cargo test --locked --profile simulate --bin metasync -- --ignored --nocapture a_large_fleet

PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
# For the benchmarks, the results and the GPU bundle: training pairs, CCM's test pairs, and downloads at hand.
DATA ?= ../shared/data
REDDIT_SOURCE ?= $(DATA)/reddit/reddit_2015
REDDIT_TEST ?= $(DATA)/reddit/ccm_pairs/test.jsonl.gz
MIRRORED = PARLAI_CONCEPTS_MIRROR=$(or $(PARLAI_CONCEPTS_MIRROR),$(wildcard $(DATA)/mirror))
UBUNTU_SOURCE ?= $(DATA)/ubuntu/dialogues
KVRET_SOURCE ?= $(DATA)/grounded/kvret
AIRLINES ?= $(wildcard $(DATA)/ubuntu/support/airlines_raw.csv.gz)
SUPPORT_SOURCE ?= $(if $(AIRLINES),run/airlines.csv)
PRESET ?= small
DEVICE ?= cuda
OUT ?= run/gpu
REDDIT = --reddit-source $(REDDIT_SOURCE) --reddit-test $(REDDIT_TEST)

PARALLEL ?= -n 2 --dist loadfile --no-loadscope-reorder

BIN = $(VENV)/bin
BUILT_FROM = pyproject.toml CMakeLists.txt $(wildcard parlai_concepts/ops/csrc/*) \
	$(wildcard parlai_agents/startup/*.p*)

.PHONY: install demo test test-slow test-scatter cuda-check gpu-bundle gpu-rehearsal gpu-check fuzz lint bench-plot bench results

install: $(VENV)/.installed

$(VENV)/.dependencies: requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install "$(TORCH)" -r requirements.txt onnxruntime onnx
	$(BIN)/pip install --no-deps parlai==1.7.2
	touch $@

$(VENV)/.installed: $(VENV)/.dependencies $(BUILT_FROM)
	$(BIN)/pip install --no-deps --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.dependencies requirements-dev.txt
	$(BIN)/pip install -r requirements-dev.txt
	touch $@

$(VENV)/.nvrtc: $(VENV)/.dependencies
	$(BIN)/pip install "cuda-bindings==13.*" "nvidia-cuda-nvrtc==13.*"
	touch $@

demo: install
	$(BIN)/python scripts/demo.py run/demo

test: install $(VENV)/.tools
	$(BIN)/pytest $(PARALLEL)

test-slow: install $(VENV)/.tools
	TORCH="$(TORCH)" $(BIN)/pytest $(PARALLEL) -m "slow and not rehearsal"

# torch-scatter has no wheels, and builds for about ten minutes. pip keeps the result.
test-scatter: install $(VENV)/.tools
	$(BIN)/pip install wheel ninja
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install --no-build-isolation "torch-scatter>=2.1.2"
	$(BIN)/pytest -m scatter

cuda-check: install $(VENV)/.tools $(VENV)/.nvrtc
	$(BIN)/pytest -m cuda_check tests/cuda

gpu-bundle: install
	$(MIRRORED) $(BIN)/python scripts/gpu_bundle.py gpu-bundle $(REDDIT)

gpu-rehearsal: install $(VENV)/.tools
	TORCH="$(TORCH)" $(BIN)/pytest -m rehearsal

# This installs nothing. It runs on the checkout's environment if there is one.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) scripts/gpu_check.py gpu-bundle \
		--device $(DEVICE) --out $(OUT) $(if $(ONLY),--only $(ONLY))

# Atheris has wheels only for Linux. What it finds stays in run/fuzz.
fuzz: install
	$(BIN)/pip install atheris
	for name in conversations ubuntu graphs words ratings settings texts; do \
		$(BIN)/python scripts/fuzz.py $$name run/fuzz -max_total_time=$(or $(SECONDS),600) || exit; \
	done

lint: install $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# The benchmarks of the picture in docs/speed.md. `bench` adds those of scale, files and servers.
bench-plot: install $(VENV)/.tools $(SUPPORT_SOURCE)
	for name in training decoding operators scoring engines; do \
		$(MIRRORED) $(BIN)/python benchmarks/$$name.py $(REDDIT) || exit; \
	done
	$(MIRRORED) $(BIN)/python benchmarks/lm_decoding.py $(REDDIT) --kvret-source "$(wildcard $(KVRET_SOURCE))"
	$(BIN)/python benchmarks/lm_turns.py
	$(MIRRORED) $(BIN)/python benchmarks/conversations.py --ubuntu-source $(UBUNTU_SOURCE)
	$(BIN)/python benchmarks/graph_chat_speed.py $(DATA)/grounded/questions --only engines
	$(if $(SUPPORT_SOURCE),$(BIN)/python benchmarks/suggest_speed.py $(SUPPORT_SOURCE))
	$(BIN)/python benchmarks/judge_speed.py
	$(BIN)/python benchmarks/plot.py run/benchmarks run/benchmarks/speed.svg

bench: bench-plot
	for name in retrieval decoding_shortcuts scale graph_service concept_coverage; do \
		$(MIRRORED) $(BIN)/python benchmarks/$$name.py $(REDDIT) || exit; \
	done
	$(BIN)/python benchmarks/raters.py
	$(BIN)/python benchmarks/reading.py
	$(MIRRORED) $(BIN)/python benchmarks/serving.py $(MODEL)
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/serving_load.py $(MODEL)
	$(BIN)/python benchmarks/graph_lookup.py
	$(BIN)/python benchmarks/graph_chat_speed.py $(DATA)/grounded/questions --only large

run/airlines.csv: | install
	$(BIN)/python scripts/airlines_table.py $(AIRLINES) $@

# RUNS holds patterns of runs, a list of your own that ends in .toml, or both.
OWN_LIST = $(filter %.toml,$(RUNS))
PATTERNS = $(filter-out %.toml,$(RUNS))
export TASK

results: install $(VENV)/.tools $(if $(OWN_LIST)$(TASK),,$(SUPPORT_SOURCE))
	$(MIRRORED) $(BIN)/python benchmarks/results.py --preset $(PRESET) \
		--reddit-source "$(wildcard $(REDDIT_SOURCE))" --reddit-test "$(wildcard $(REDDIT_TEST))" \
		--ubuntu-source "$(wildcard $(UBUNTU_SOURCE))" --support-source "$(SUPPORT_SOURCE)" \
		$(if $(STEPS),--steps $(STEPS)) $(if $(OWN_LIST),--runs '$(OWN_LIST)') \
		$(if $(TASK),--task="$$TASK") $(if $(PATTERNS),--only $(foreach run,$(PATTERNS),'$(run)')) $(FLAGS)

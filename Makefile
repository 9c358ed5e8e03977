BIN := .venv/bin
NODE_TOOLS := clients/typescript/node_modules/.package-lock.json
URL ?= http://127.0.0.1:8080
DATA ?= ../shared/data
NET ?= model_repository/multiemotion/1/model.onnx

.PHONY: run test test-slow lint client arm-wheels format configs accuracy falls bench against simulate hiding limits soak peers agreement train train-cover constraints

EMBEDDED := $(if $(GATEWAY_TRITON_URL)$(findstring --triton-url,$(ARGS)),,yes)
NOT_CPU := $(if $(filter cpu --device=cpu,$(GATEWAY_DEVICE) $(ARGS)),,yes)
HAS_GPU := $(shell command -v nvidia-smi >/dev/null && nvidia-smi -L >/dev/null 2>&1 && echo yes)

run: export NEEDS_TRITON := $(EMBEDDED)
run: .venv/.installed $(and $(EMBEDDED),$(NOT_CPU),$(HAS_GPU),.venv/.installed-cuda)
	@exec $(BIN)/vision-gateway serve $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest -m "not slow" $(ARGS)

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.installed-dev $(NODE_TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	sh scripts/generate-client.sh --check
	npm --prefix clients/typescript run --silent lint

# After a change to the HTTP API or to the TypeScript client.
client: .venv/.installed-dev $(NODE_TOOLS)
	sh scripts/generate-client.sh

# Fails if a dependency of either image has no wheel for Linux on Arm.
arm-wheels: .venv/.installed-dev
	for python in 3.11 3.12; do \
		$(BIN)/uv pip compile pyproject.toml deploy/triton-requirements.txt -c constraints.txt \
			--python-version $$python --python-platform aarch64-manylinux_2_35 \
			--only-binary :all: --quiet >/dev/null || exit; \
	done

format: .venv/.installed-dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

# Writes our models' tensors into model_repository/, from the field table.
configs: .venv/.installed
	$(BIN)/python -m gateway.repository.wiring

# Scores the service that is running at URL.
accuracy: .venv/.installed-dev
	$(BIN)/python -m benchmarks.accuracy "$(DATA)" --url $(URL) $(ARGS)

# Scores fall events, on a gateway of its own.
falls: PROFILE ?= accurate
falls: .venv/.installed-dev
	$(BIN)/python -m benchmarks.falls "$(DATA)" --profile $(PROFILE) $(ARGS)

bench: .venv/.installed-dev peers
	$(BIN)/python -m benchmarks.speed --data "$(DATA)" $(ARGS)

# Both compare this checkout with the one in OTHER, which has had its own `make run`.
against: .venv/.installed-dev
	$(BIN)/python -m benchmarks.against "$(OTHER)" --data "$(DATA)" $(ARGS)

simulate: .venv/.installed-dev
	$(BIN)/python -m benchmarks.simulated_gpu $(OTHER) --data "$(DATA)" $(ARGS)

# Hides faces on the service that is running at URL, and with deface.
hiding: .venv/.installed-dev .venv-deface/.installed
	$(BIN)/python -m benchmarks.hiding $(or $(ARGS),photos "$(DATA)") --url $(URL)

limits: .venv/.installed-dev
	$(BIN)/python -m benchmarks.limits $(ARGS)

soak: .venv/.installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

# Compares the converted nets, and the service at URL, with their original runtimes.
agreement: .venv-torch/.installed
	.venv-torch/bin/python -m benchmarks.agreement "$(DATA)/coco" --url $(URL) $(ARGS)

train: .venv-train/.installed
	.venv-train/bin/python -m training.emotion "$(DATA)/emotion" "$(NET)" $(ARGS)

train-cover: .venv-train/.installed
	.venv-train/bin/python -m training.face_cover "$(DATA)/emotion" model_repository/face_cover/1/model.onnx $(ARGS)

peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers/requirements.txt | .venv/.installed
	$(BIN)/python -m venv .venv-peers
	.venv-peers/bin/python -m pip install -r $<
	.venv-peers/bin/python -m pip install --no-deps fer
	@touch $@

.venv-deface/.installed: benchmarks/hiding/requirements.txt | .venv/.installed
	$(BIN)/python -m venv .venv-deface
	.venv-deface/bin/python -m pip install -r $<
	@touch $@

.venv-torch/.installed: benchmarks/requirements.txt | .venv/.installed
	$(BIN)/python -m venv .venv-torch
	.venv-torch/bin/python -m pip install -r $< --editable .
	@touch $@

.venv-train/.installed: training/requirements.txt | .venv/.installed
	$(BIN)/python -m venv .venv-train
	.venv-train/bin/python -m pip install -r $< --editable .
	@touch $@

# Resolved for 3.11, the older of the two, so that the pins fit both.
constraints:
	uv pip compile pyproject.toml --extra dev --python-version 3.11 \
		--python-platform x86_64-manylinux_2_35 --no-header --no-annotate --quiet -o constraints.txt

$(NODE_TOOLS): clients/typescript/package-lock.json
	npm --prefix clients/typescript ci --ignore-scripts --no-audit --no-fund

.venv/.installed: pyproject.toml constraints.txt
	@sh scripts/setup.sh
	@touch $@

# If it fails, `serve` says why the GPU goes unused, and the next run tries again.
.venv/.installed-cuda: .venv/.installed
	-@sh scripts/install-cuda.sh $(BIN)/python && touch $@

.venv/.installed-dev: pyproject.toml constraints.txt
	@sh scripts/setup.sh dev
	@touch .venv/.installed $@

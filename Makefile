# Each target makes .venv and installs what it needs there.
# To use an environment as it is, name its interpreter: make test PYTHON=python3

ifndef PYTHON
PYTHON := .venv/bin/python
needs = $(foreach extra,$(1),.venv/$(extra).installed)
endif

# CuPy is installed where there is a GPU. CUDA=cuda13 picks the other build, and CUDA= none.
CUDA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda12)
# One family of benchmarks, several in quotes, or all.
FAMILY ?= psa

.PHONY: demo digits classify segment clicks pictures test nvrtc lint benchmark docs
.NOTPARALLEL:

demo: $(call needs,examples $(CUDA))
	$(PYTHON) -m examples.psa_demo $(if $(PHOTO),"$(PHOTO)") $(ARGS)

digits: $(call needs,examples $(CUDA))
	$(PYTHON) -m examples.digits $(ARGS)

classify: $(call needs,examples $(CUDA))
	$(PYTHON) -m examples.classify $(if $(PHOTO),"$(PHOTO)") $(ARGS)

segment: $(call needs,examples $(CUDA))
	$(PYTHON) -m examples.psa_head $(ARGS)

clicks: $(call needs,examples $(CUDA))
	$(PYTHON) -m examples.click_through $(ARGS)

pictures: $(call needs,examples $(CUDA))
	$(PYTHON) -m examples.activation_chart
	$(PYTHON) -m examples.domain_colouring

test: $(call needs,test $(CUDA))
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n auto --maxprocesses 12 $(ARGS)

nvrtc: $(call needs,test nvrtc)
	$(PYTHON) -m pytest -n auto -m nvrtc

lint: $(call needs,test lint)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

benchmark: $(call needs,benchmarks $(CUDA))
	$(PYTHON) -m benchmarks $(FAMILY) $(ARGS)

docs: $(call needs,examples)
	$(PYTHON) -m benchmarks.report
	$(PYTHON) -m docs.reference

.venv/bin/pip:
	python3 -m venv .venv

.venv/%.installed: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

# Each target installs what it needs into an environment under .venv/.
# To use an environment as it is, name its interpreter: make test PYTHON=python3

# CuPy is installed where there is a GPU. CUDA 13 needs driver 580.
# CUDA=cuda12 or CUDA=cuda13 overrules that, and CUDA= installs neither.
ifeq ($(origin CUDA),undefined)
CUDA := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | \
	awk -F. 'NR == 1 && /^[0-9]/ { print "cuda" ($$1 >= 580 ? 13 : 12) }')
endif
# One family of benchmarks, several in quotes, or all.
FAMILY ?= psa

# $(call needs,environment,extras). Each CUDA version has an environment of its own, and so has
# PyTorch, which brings CUDA libraries that CuPy would load.
ifndef PYTHON
needs = $(foreach extra,$(2),.venv/$(1)/$(extra).installed)
PYTHON = $(<D)/bin/python
endif
MAIN := $(or $(CUDA),cpu)
BENCHMARKS := benchmarks-$(or $(CUDA),cuda13)
PYTEST = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n auto --maxprocesses 12

.PHONY: demo digits classify generate segment clicks deconvolve register pictures test test-torch nvrtc lint benchmark docs
.NOTPARALLEL:

demo: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.psa_demo $(if $(PHOTO),"$(PHOTO)") $(ARGS)

digits: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.digits $(ARGS)

classify: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.classify $(if $(PHOTO),"$(PHOTO)") $(ARGS)

# The prompt goes through the environment, so that it may hold quotes.
generate: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.generate $(ARGS) $(if $(value PROMPT),-- "$$TEXT")
generate: export TEXT := $(value PROMPT)

segment: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.psa_head $(ARGS)

clicks: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.click_through $(ARGS)

deconvolve: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.deconvolve $(if $(PHOTO),"$(PHOTO)") $(ARGS)

register: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.register $(if $(PHOTO),"$(PHOTO)") $(ARGS)

pictures: $(call needs,$(MAIN),examples $(CUDA))
	$(PYTHON) -m examples.activation_chart
	$(PYTHON) -m examples.domain_colouring

test: $(call needs,$(MAIN),test $(CUDA))
	$(PYTEST) $(ARGS)

test-torch: $(call needs,torch,test-torch)
	$(PYTEST) -m torch $(ARGS)

nvrtc: $(call needs,cpu,test nvrtc)
	$(PYTEST) -m nvrtc $(ARGS)

lint: $(call needs,cpu,test lint)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

benchmark: $(call needs,$(BENCHMARKS),$(BENCHMARKS))
	$(PYTHON) -m benchmarks $(FAMILY) $(ARGS)

docs: $(call needs,cpu,examples)
	$(PYTHON) -m benchmarks.report
	$(PYTHON) -m docs.reference

.venv/%.installed: pyproject.toml
	test -x $(@D)/bin/pip || python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[$(*F)]'
	touch $@

# Wraps CMake. Each target first installs the system packages that it needs.
BUILD ?= build
PREFIX ?= /usr/local
MODELS ?= build/models
CMAKE_FLAGS ?=
FUZZ_TARGET ?= onnx
FUZZ_SECONDS ?= 900
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

VENV = build/venv
PYTHON = $(abspath $(VENV))/bin/python
CONFIGURE = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_FLAGS)
GIMBAL = $(BUILD)/gimbal

.PHONY: program demo test test-build test-c test-python lint fuzz bench docs install deb wheel clean

program:
	@.ci/packages build
	$(CONFIGURE)
	cmake --build $(BUILD) --target gimbal

demo: program
	$(GIMBAL) optimize examples/classifier.onnxtxt -o $(BUILD)/classifier.onnx
	$(GIMBAL) verify examples/classifier.onnxtxt $(BUILD)/classifier.onnx
	$(GIMBAL) run $(BUILD)/classifier.onnx --set batch=1

$(VENV)/ready: tests/requirements.txt
	@.ci/packages build test
	python=$$(.ci/packages --python) && $$python -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

test: test-c test-python

test-build: $(VENV)/ready
	@.ci/packages build test
	$(CONFIGURE) -DGIMBAL_TESTS=ON -DGIMBAL_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)
	cmake --build $(BUILD)

test-c: test-build
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure

test-python: test-build
	GIMBAL_BUILD=$(BUILD) $(PYTEST_ENVIRONMENT) $(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal

lint: test-build
	@.ci/packages lint
	.ci/lint

build/fuzz/corpus: | test-build
	GIMBAL_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n $(JOBS) -p fuzz.seeds --seeds=$@

fuzz: | build/fuzz/corpus
	@.ci/packages fuzz
	cmake -S . -B build/fuzz -G Ninja -DGIMBAL_FUZZ=ON -DCMAKE_C_COMPILER=clang $(CMAKE_FLAGS)
	cmake --build build/fuzz --target fuzzer
	cd build/fuzz && ./fuzzer --target=$(FUZZ_TARGET) -max_total_time=$(FUZZ_SECONDS) \
	    -max_len=8192 -timeout=10 -entropic=0 -malloc_limit_mb=-1 -detect_leaks=0 corpus/$(FUZZ_TARGET)

bench: test-build
	$(PYTHON) -m pip install --quiet --disable-pip-version-check -r bench/requirements.txt
	test -e $(MODELS) || $(PYTHON) bench/obtain.py $(MODELS)
	PYTHONPATH=$(BUILD)/python $(PYTHON) bench/compare.py $(MODELS)

docs: program
	$(GIMBAL) ops --markdown > docs/operators.md

install: program
	cmake --build $(BUILD) --target distributed
	cmake --install $(BUILD) --prefix $(PREFIX)

deb: program
	@.ci/packages distribute
	cmake --build $(BUILD) --target distributed
	cpack --config $(BUILD)/CPackConfig.cmake -B dist

# auditwheel copies the shared libraries that Gimbal needs into the wheel.
wheel: $(VENV)/ready
	@.ci/packages distribute
	rm -rf $(BUILD)/wheel dist/*.whl
	$(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps -w $(BUILD)/wheel .
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair -w dist $(BUILD)/wheel/*.whl
	PYTHON=$(PYTHON) .ci/add_licences dist/*.whl

clean:
	rm -rf build dist

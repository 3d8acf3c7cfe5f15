PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Modules are compiled as they are first imported, which must then happen once and not in every process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint test pytest lock bundled-model

demo: .venv/installed
	$(BIN)/fadeproof audit

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

test: lint pytest

pytest: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed: .venv/pyvenv.cfg requirements.lock pyproject.toml
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable '.[dev]'
	touch $@

# Pin what is installed now. torch's local suffix (+cpu) is not on PyPI, so it is dropped.
lock:
	$(BIN)/pip freeze --exclude-editable --exclude uv | sed 's/+cpu$$//' > requirements.lock

# About 10 minutes on two cores.
bundled-model: .venv/installed
	$(BIN)/fadeproof generate --frames 330000 --snr 0:18:2 --seed 1000 --out build/bundled.npz
	$(BIN)/fadeproof train build/bundled.npz --arch cnn1d --epochs 8 --no-record-split \
		--out src/fadeproof/receivers/bundled.safetensors

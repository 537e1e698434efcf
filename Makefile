PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# The servers, tools and browser that the tests start.
TEST_PACKAGES := binutils chromium dosfstools ffmpeg libasound2-plugins libfaketime libportaudio2 mosquitto mosquitto-clients \
	mtools nginx-light pulseaudio pulseaudio-utils python3-pip-whl shellcheck systemd

.PHONY: demo test lint test-arm test-packages

demo: .venv/trainer.installed
	$(BIN)/soundpost demo

# The installer's tests mount a scratch root, and cannot ask for a password themselves.
test: .venv/dev.installed test-packages
	@$(SUDO) true
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 4 --dist worksteal

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-arm: .venv/dev.installed
	tests/arm/run.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# Debian starts a server that it installs, nginx on every interface. The tests start their own, so new ones are stopped.
test-packages:
	@if ! command -v dpkg-query >/dev/null; then \
		echo "Not a Debian system: install the like of $(TEST_PACKAGES) yourself."; \
	elif [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(TEST_PACKAGES) 2>&1 | sort -u)" != installed ]; then \
		new=$$(for server in mosquitto nginx; do test -e /usr/sbin/$$server || echo $$server; done); \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(TEST_PACKAGES) >/dev/null && \
		if [ -n "$$new" ] && [ -d /run/systemd/system ]; then $(SUDO) systemctl disable --now --quiet $$new; fi; \
	fi

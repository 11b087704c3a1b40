# Resolved outside the clone, where pyenv does not demand the version in .python-version.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)')

.PHONY: demo test check install

demo test check install:
	"$(PYTHON)" run.py $@ $(ARGUMENTS)

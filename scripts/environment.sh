# shellcheck shell=bash
# Sourced from the top of the checkout: enter .venv, which is made if need be, with the build tools in it.
[ -d .venv ] || "${PYTHON:-python3}" -m venv .venv
export VIRTUAL_ENV="$PWD/.venv"
PATH="$VIRTUAL_ENV/bin:$VIRTUAL_ENV/Scripts:$PATH"
command -v uv >/dev/null || python -m pip install --quiet uv
uv pip install --quiet 'maturin>=1.9,<2'

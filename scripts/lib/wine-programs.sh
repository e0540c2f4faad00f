# Windows builds of Python, SDL, Dear ImGui, ANGLE, Qt and compushady, and the linters for the scripts that drive them.
# shellcheck shell=bash

WINDOWS_PYTHON=$CACHE/wine-programs/$(cat "$ROOT/"{scripts/lib/wine-programs.sh,tests/wine/requirements.txt} |
    sha256sum | cut -c1-12)
PYTHON_LINTERS=(mypy==1.18.2 ruff==0.14.0)

pip_install() {
    /usr/bin/python3 -m pip install --no-compile --only-binary :all: --root-user-action ignore "$@"
}

# Leaves python.exe in $WINDOWS_PYTHON.
ensure_windows_python() { exclusively wine-programs install_windows_python; }

install_windows_python() {
    [[ -e $WINDOWS_PYTHON/ready ]] && return
    has micromamba || die "Python for Windows comes from conda-forge, so install micromamba"
    install_packages python3-pip
    say "Installing Python and five programs for Windows in $WINDOWS_PYTHON (once)"
    logged wine-programs build_windows_python
}

build_windows_python() (
    set -e
    rm -rf "$WINDOWS_PYTHON"
    CONDA_OVERRIDE_WIN=10 micromamba create --yes --no-pyc --always-copy --platform win-64 --prefix "$WINDOWS_PYTHON" \
        --override-channels -c conda-forge python=3.11
    cd "$WINDOWS_PYTHON"
    # Wine has its own C runtime, and the rest is for Linux or for developers.
    rm -rf api-ms-*.dll ucrtbase.dll ./*.pdb bin lib include libs share Tools
    pip_install --platform win_amd64 --python-version 3.11 --no-deps --target Lib/site-packages \
        --requirement "$ROOT/tests/wine/requirements.txt"
    # ANGLE comes with Microsoft's shader compiler, which the others then find too. Only Qt goes on using Wine's.
    mv Lib/site-packages/share/angle/bin/*.dll .
    cp Library/bin/ffi-*.dll DLLs
    touch ready
)

lint_python() {
    local linters
    linters=$CACHE/python-linters/$(IFS=- && echo "${PYTHON_LINTERS[*]}")
    exclusively python-linters install_python_linters "$linters"
    (
        cd "$ROOT/tests/wine" || exit
        "$linters/bin/ruff" check --no-cache &&
            "$linters/bin/ruff" format --no-cache --check &&
            PYTHONPATH=$linters /usr/bin/python3 -m mypy --cache-dir "$TARGET_DIR/mypy" .
    )
}

install_python_linters() {
    [[ -d $1 ]] && return
    install_packages python3-pip
    rm -rf "$1.partial"
    logged python-linters pip_install --target "$1.partial" "${PYTHON_LINTERS[@]}"
    mv "$1.partial" "$1"
}

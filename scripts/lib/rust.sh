# Finds or installs a Rust toolchain, for this CPU or the other one.
# shellcheck shell=bash

MINIMUM_RUST=1.94.0
CONDA_RUST=$CACHE/rust

rust_is_recent() {
    local version
    has cargo && version=$(rustc --version 2>/dev/null | cut -d' ' -f2) && [[ -n $version ]] &&
        printf '%s\n' "$MINIMUM_RUST" "$version" | sort --version-sort --check=quiet
}

# Puts a recent enough cargo on PATH. A toolchain that the user has is never changed.
ensure_rust() {
    has cc || install_packages gcc libc6-dev
    [[ -d $HOME/.cargo/bin ]] && PATH=$PATH:$HOME/.cargo/bin
    rust_is_recent && return
    if has micromamba; then
        exclusively rust install_conda_rust
        PATH=$CONDA_RUST/bin:$PATH
    else
        export RUSTUP_HOME=$CACHE/rustup CARGO_HOME=$CACHE/cargo
        PATH=$CARGO_HOME/bin:$PATH
        rust_is_recent || exclusively rust install_rustup
    fi
    hash -r
    rust_is_recent || die "install Rust $MINIMUM_RUST or later: https://rustup.rs"
}

install_rustup() {
    install_packages curl ca-certificates
    say "Installing Rust into $RUSTUP_HOME"
    logged rustup bash -o pipefail -c \
        "curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path"
}

install_conda_rust() {
    [[ -e $CONDA_RUST/installed ]] && return
    say "Installing Rust $MINIMUM_RUST for both CPUs from conda-forge into $CONDA_RUST"
    rm -rf "$CONDA_RUST"
    logged conda-rust micromamba create --yes --prefix "$CONDA_RUST" --override-channels -c conda-forge \
        "rust=$MINIMUM_RUST" "rust-std-"{aarch64,x86_64}"-unknown-linux-gnu=$MINIMUM_RUST"
    touch "$CONDA_RUST/installed"
}

has_rust_target() { [[ -d $(rustc --print target-libdir --target "$1") ]]; }

# Where cargo_for leaves release binaries.
release_dir() {
    if [[ $1 == "$HOST_CPU" ]]; then
        echo "$TARGET_DIR/release"
    else
        echo "$TARGET_DIR/cross/$1-unknown-linux-gnu/release"
    fi
}

# build_for CPU ARGS...: makes the release build that ARGS select, and prints its folder.
# DESPINA_TEST_BUILD saves minutes: this CPU gets the build that `cargo test` makes anyway, and the other gets one
# build for all callers, with no window and no link-time optimization.
build_for() {
    if [[ ! ${DESPINA_TEST_BUILD:-} ]]; then
        cargo_for "$1" build --locked --release "${@:2}" && release_dir "$1"
    elif [[ $1 == "$HOST_CPU" ]]; then
        cargo_for "$1" build --locked --workspace --bins --examples && echo "$TARGET_DIR/debug"
    else
        cargo_for "$1" build --locked --profile emulated --no-default-features --bins --examples \
            --package=despina{,-bench,-linux-guest} && echo "$(dirname "$(release_dir "$1")")/emulated"
    fi
}

# cargo_for CPU ARGS...: runs cargo with that CPU as its target.
cargo_for() (
    local cpu=$1 triple=$1-unknown-linux-gnu
    shift
    cd "$ROOT" || exit
    [[ $cpu == "$HOST_CPU" ]] && exec cargo "$@"
    has "$cpu-linux-gnu-gcc" || install_packages "g++-${cpu/_/-}-linux-gnu"
    if ! has_rust_target "$triple"; then
        if [[ ! -e $CONDA_RUST/installed ]] && has rustup; then
            say "Adding the Rust target $triple"
            timeout 300 rustup target add "$triple" 2>/dev/null || say "rustup could not add it"
        fi
        if ! has_rust_target "$triple"; then
            [[ -e $CONDA_RUST/installed ]] || has micromamba || die "add the Rust target $triple"
            exclusively rust install_conda_rust
            PATH=$CONDA_RUST/bin:$PATH
            hash -r
        fi
    fi
    # A folder of its own, as the compiler may differ from the one that builds for this CPU.
    export CARGO_TARGET_DIR=$TARGET_DIR/cross CARGO_BUILD_TARGET=$triple
    export "CARGO_TARGET_${cpu^^}_UNKNOWN_LINUX_GNU_LINKER=$cpu-linux-gnu-gcc"
    exec cargo "$@"
)

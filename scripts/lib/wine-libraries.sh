# Builds our Direct3D libraries for Wine, which are in guest/.
# shellcheck shell=bash

has_rust_source() { [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library/core ]]; }

# Leaves a toolchain on PATH that has the source of Rust's own libraries.
ensure_rust_source() {
    has_rust_source && return
    if [[ ! -e $CONDA_RUST/installed ]] && has rustup; then
        say "Adding Rust's source to the toolchain"
        timeout 300 rustup component add rust-src >&2 2>/dev/null && return
        say "rustup could not add it"
    fi
    [[ -e $CONDA_RUST/installed ]] || has micromamba || die "add the component rust-src to your Rust toolchain"
    exclusively rust install_conda_rust
    PATH=$CONDA_RUST/bin:$PATH
    hash -r
    has_rust_source || exclusively rust logged conda-rust-src \
        micromamba install --yes --prefix "$CONDA_RUST" --override-channels -c conda-forge "rust-src=$MINIMUM_RUST"
}

# cargo_for_windows CPU COMMAND ARGS...: runs cargo on despina.dll.
# That needs only `core` and `alloc`, which are built from source, and Rust's own linker: no Windows toolchain.
cargo_for_windows() (
    local cpu=$1 command=$2
    shift 2
    cd "$ROOT" || exit
    ensure_rust_source
    local flags='-Clinker=rust-lld -Clink-arg=/noentry -Clink-arg=/nodefaultlib --cfg=windows_slim_errors'
    export "CARGO_TARGET_${cpu^^}_PC_WINDOWS_MSVC_RUSTFLAGS=$flags"
    export CARGO_TARGET_DIR=$TARGET_DIR/windows RUSTC_BOOTSTRAP=1
    exec cargo "$command" -Zbuild-std=core,alloc -Zbuild-std-features=compiler-builtins-mem --locked --profile image \
        --target "$cpu-pc-windows-msvc" --package despina-wine "$@"
)

# build_wine_libraries CPU: builds them if need be, and prints the folder for WINEDLLPATH.
build_wine_libraries() {
    exclusively "wine-libraries-$1" link_wine_libraries "$1" >&2 && echo "$TARGET_DIR/wine-libraries/$1"
}

link_wine_libraries() {
    local cpu=$1 out=$TARGET_DIR/wine-libraries/$1 machine=x64 base=$((0x1d3d00000)) dll unix name
    [[ $cpu == aarch64 ]] && machine=arm64
    cargo_for_windows "$cpu" build --quiet || return
    cargo_for "$cpu" build --quiet --locked --profile image --package despina-wine-unix || return
    dll=$TARGET_DIR/windows/$cpu-pc-windows-msvc/image/despina.dll
    unix=$(dirname "$(release_dir "$cpu")")/image/libdespina_wine_unix.so
    [[ -z $(find "$dll" "$unix" "$ROOT"/guest/wine/direct3d/*.def -newer "$out/built" 2>&1) ]] && return

    # Programs may have the old files open, so new ones take their places.
    rm -rf "$out"
    mkdir -p "$out/$cpu-"{windows,unix}
    cp "$unix" "$out/$cpu-unix/despina.so"
    cp "$dll" "$out/$cpu-windows"
    # Wine loads a Linux library only beside a DLL that has this mark after its DOS header.
    printf 'Wine builtin DLL\0' | dd of="$out/$cpu-windows/despina.dll" bs=1 seek=64 conv=notrunc status=none
    # At the usual base they would clash, and Wine would move one to 2^32, which careless programs take for null.
    for name in d3d11 d3d12 dxgi; do
        base=$((base + 0x10000))
        "$(rustc --print target-libdir)/../bin/rust-lld" -flavor link -dll -noentry -noimplib -brepro \
            "-machine:$machine" "-base:$base" \
            "-def:$ROOT/guest/wine/direct3d/$name.def" "-out:$out/$cpu-windows/$name.dll" "$dll.lib" || return
    done
    touch "$out/built"
}

# Builds the Windows program that tests the libraries, and prints its path.
build_wine_library_tests() {
    local program=$TARGET_DIR/wine-library-tests.exe
    mkdir -p "$TARGET_DIR"
    "$MINGW-gcc" -O1 -Wall -Wextra -Werror -static -s -o "$program" "$ROOT"/tests/wine/libraries/*.c \
        -ld3d11 -ldxgi -lgdi32 -luuid && echo "$program"
}

# Loads every set-up function. On other systems than Debian, set-up only says what to install.
# shellcheck shell=bash source-path=SCRIPTDIR

LIB=$(dirname "${BASH_SOURCE[0]}")
. "$LIB/common.sh"
. "$LIB/debian.sh"
. "$LIB/rust.sh"
. "$LIB/vulkan.sh"
. "$LIB/dxvk.sh"
. "$LIB/vkd3d.sh"
. "$LIB/bed.sh"
. "$LIB/guest.sh"
. "$LIB/mesa.sh"
. "$LIB/wine.sh"
. "$LIB/wine-libraries.sh"
. "$LIB/vkd3d-windows.sh"

# Leaves a release binary that runs on this machine with no further set-up.
ensure_native_build() {
    ensure_rust
    ensure_vulkan
    ensure_dxvk "$HOST_CPU"
    ensure_vkd3d "$HOST_CPU"
    install_packages passt swtpm "$(firmware_package "$HOST_CPU")"
    say "Building Despina"
    cargo_for "$HOST_CPU" build --release --locked
}

is_debian || die "set-up only knows Debian. Elsewhere, install these yourself:
  - Rust $MINIMUM_RUST or later, and a C compiler
  - the Vulkan loader, and a Vulkan 1.3 driver: your GPU's, or lavapipe $MINIMUM_LAVAPIPE or later
  - DXVK-native 2.6 or later, built with SDL 2 support (libdxvk_d3d11.so and libdxvk_dxgi.so)
  - to boot Windows: EDK2 firmware for QEMU, passt and swtpm
Then run:
  cargo run --release -- smoke --dxvk FOLDER --png demo.png
  cargo test --workspace
The emulated hosts are made from Debian's packages, so they need Debian, if only in a container."

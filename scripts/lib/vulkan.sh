# Makes sure that some Vulkan driver can run DXVK, and that OpenGL works for the tests.
# shellcheck shell=bash

# Lavapipe from before this release lacks features that DXVK needs.
MINIMUM_LAVAPIPE=25

# Prints "TYPE API-MINOR DRIVER-MAJOR" for each adapter.
vulkan_adapters() {
    env -u DISPLAY -u WAYLAND_DISPLAY vulkaninfo --summary 2>/dev/null | awk '
        $1 == "apiVersion" { split($3, api, ".") }
        $1 == "deviceType" { type = $3 }
        $1 == "driverInfo" { split($4, mesa, "."); print type, api[2], mesa[1] + 0 }' || true
}

ensure_vulkan() {
    local type minor driver has_gpu=
    has vulkaninfo || install_packages libvulkan1 vulkan-tools
    while read -r type minor driver; do
        if [[ $type == *_CPU ]]; then
            ((driver >= MINIMUM_LAVAPIPE)) && return
        else
            ((minor >= 3)) && return
            has_gpu=yes
        fi
    done < <(vulkan_adapters)
    # Lavapipe shares its package with Mesa's GPU drivers.
    if [[ $has_gpu ]] && is_installed mesa-vulkan-drivers; then
        die "your GPU's driver lacks Vulkan 1.3, and set-up never replaces a working driver;" \
            "upgrade mesa-vulkan-drivers to version $MINIMUM_LAVAPIPE or later"
    fi
    install_recent_packages mesa-vulkan-drivers
}

# For the fuzz targets, which keep off real GPUs.
ensure_lavapipe() {
    ensure_vulkan
    is_installed mesa-vulkan-drivers || install_recent_packages mesa-vulkan-drivers
}

# For virgl. Mesa's parts must be of one release, so this never replaces a working driver either.
ensure_opengl() {
    is_installed libegl-mesa0 || install_recent_packages libegl-mesa0 libgl1-mesa-dri
    install_packages libegl1 libgles2 libopengl0 libvirglrenderer1
}

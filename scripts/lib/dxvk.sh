# Builds stock DXVK-native from Debian's source package; no stable Debian ships its binaries.
# shellcheck shell=bash

# Where `despina` looks for it.
dxvk_dir() { echo "$DATA/dxvk/$1"; }

# ensure_dxvk CPU
ensure_dxvk() { exclusively "dxvk-$1" install_dxvk "$1"; }

install_dxvk() {
    local cpu=$1
    [[ -e $(dxvk_dir "$cpu")/libdxvk_d3d11.so ]] && return
    install_packages g++ ninja-build pkgconf python3 dpkg-dev xz-utils glslang-tools hwdata debian-archive-keyring
    [[ $cpu == "$HOST_CPU" ]] || install_packages "g++-${cpu/_/-}-linux-gnu"
    say "Building DXVK for $cpu into $(dxvk_dir "$cpu") (once; about 5 CPU-minutes)"
    logged "dxvk-$cpu" build_dxvk "$cpu"
}

build_dxvk() (
    set -e
    local cpu=$1 work=$CACHE/dxvk-build-$1 out
    out=$(dxvk_dir "$cpu")
    rm -rf "$work" "$out.partial"
    mkdir -p "$work" "$out.partial"
    cd "$work"
    fetch_dxvk_source "$cpu"
    write_meson_machine_file "$cpu" >machine.ini
    local machine=--cross-file
    [[ $cpu == "$HOST_CPU" ]] && machine=--native-file
    export PYTHONPATH=$work/tools/usr/lib/python3/dist-packages
    local configure=(/usr/bin/python3 tools/usr/bin/meson setup "$machine" machine.ini --buildtype release)
    # Compiling ten files at a time takes far less work. libdisplay-info's names would clash, so it is built apart.
    # Larger groups would bring together two of the SDL files, whose header has no guard.
    "${configure[@]}" display-info source/libdisplay-info
    ninja -C display-info
    "${configure[@]}" --unity on -Dunity_size=10 --wrap-mode nodownload --strip \
        --prefix "$work/installed" --libdir lib \
        -Denable_d3d8=false -Denable_d3d9=false -Denable_d3d10=false build source
    ninja -C build install
    cp -a installed/lib/libdxvk_* source/LICENSE "$out.partial"
    # The tests compare our struct layouts and method order with these headers.
    cp -rL source/include/native "$out.partial/include"
    mv "$out.partial" "$out"
    rm -rf "$work"
)

# Leaves the source, with its submodules in place, in ./source, and what it builds with in ./tools.
fetch_dxvk_source() {
    local arch
    arch=$(debian_arch "$1")
    suite_apt apt-get "$arch" source --download-only dxvk
    dpkg-source --no-check --extract dxvk_*.dsc source
    unpack_packages "$arch" tools meson libsdl2-dev libvulkan-dev spirv-headers
    rm -rf source/include/{native/directx,vulkan,spirv}
    mkdir -p source/include/{vulkan,spirv}/include pkgconfig
    mv source/mingw-directx-headers source/include/native/directx
    mv tools/usr/include/{vulkan,vk_video} source/include/vulkan/include
    mv tools/usr/include/spirv source/include/spirv/include
    # DXVK loads SDL at run time, so the headers are all that it needs.
    local include=$PWD/tools/usr/include
    printf 'Name: sdl2\nDescription: headers only\nVersion: 2\nCflags: -I%s -I%s -I%s\n' \
        "$include" "$include/SDL2" "$include/$1-linux-gnu" >pkgconfig/sdl2.pc
    printf 'Name: libdisplay-info\nDescription: static\nVersion: 0.0.0\nCflags: -I%s\nLibs: %s -lm\n' \
        "$PWD/source/libdisplay-info/include" "$PWD/display-info/libdisplay-info.a" >pkgconfig/libdisplay-info.pc
}

write_meson_machine_file() {
    cat <<END
[binaries]
c = '$1-linux-gnu-gcc'
cpp = '$1-linux-gnu-g++'
ar = '$1-linux-gnu-ar'
strip = '$1-linux-gnu-strip'
pkg-config = 'pkgconf'
[properties]
pkg_config_libdir = '$PWD/pkgconfig'
[host_machine]
system = 'linux'
cpu_family = '$1'
cpu = '$1'
endian = 'little'
END
}

# Builds stock vkd3d as a Linux library, from the copy in Debian's source package of Wine. Debian's own package of vkd3d
# is years older.
# shellcheck shell=bash

# Where unpack_vkd3d leaves Wine's headers for Windows.
WINE_HEADERS=tools/usr/include/wine/wine/windows

# Where `despina` looks for it.
vkd3d_dir() { echo "$DATA/vkd3d/$1"; }

# ensure_vkd3d CPU
ensure_vkd3d() { exclusively "vkd3d-$1" install_vkd3d "$1"; }

install_vkd3d() {
    local cpu=$1
    [[ -e $(vkd3d_dir "$cpu")/libvkd3d.so.1 ]] && return
    install_packages gcc libc6-dev bison flex xz-utils debian-archive-keyring
    [[ $cpu == "$HOST_CPU" ]] || install_packages "g++-${cpu/_/-}-linux-gnu"
    say "Building vkd3d for $cpu into $(vkd3d_dir "$cpu") (once; about 1 CPU-minute)"
    logged "vkd3d-$cpu" build_vkd3d "$cpu"
}

# unpack_vkd3d ARCH: fills this folder with the sources, which compile_vkd3d takes.
unpack_vkd3d() {
    local name
    suite_apt apt-get "$1" source --download-only wine
    tar --extract --file wine_*.orig.tar.* --strip-components 1 --wildcards --no-wildcards-match-slash \
        '*/libs/vkd3d' '*/include/wine'
    # This has the headers that Wine's build generates.
    unpack_packages "$1" tools libwine-dev libvulkan-dev
    mkdir -p headers/wine
    cp include/wine/{list,rbtree}.h headers/wine
    echo '#include <vulkan/vulkan.h>' >headers/wine/vulkan.h
    for name in hlsl preproc; do
        bison --defines --output "$name.tab.c" "libs/vkd3d/libs/vkd3d-shader/$name.y"
        flex --outfile "$name.yy.c" "libs/vkd3d/libs/vkd3d-shader/$name.l"
    done
    printf '%s\n' '#define INITGUID' '#include <d3d12.h>' '#include <d3d12shader.h>' >guids.c
}

# compile_vkd3d COMPILER FLAG...: leaves the object files. Wine itself builds vkd3d without DXIL.
compile_vkd3d() {
    local flags=(
        -fno-strict-aliasing -w
        -Iheaders -I. -Ilibs/vkd3d/{include,include/private,libs/vkd3d,libs/vkd3d-shader}
        -DWINE_NO_NAMELESS_EXTENSION -DLIBVKD3D_SOURCE -DLIBVKD3D_SHADER_SOURCE
        -DVKD3D_NO_TRACE_MESSAGES -DVKD3D_SHADER_UNSUPPORTED_DXIL
    )
    printf '%s\n' libs/vkd3d/libs/*/*.c ./*.c | xargs --max-procs "$(nproc)" --max-args 1 "$@" "${flags[@]}" -c
}

build_vkd3d() (
    set -e
    local cpu=$1 work=$CACHE/vkd3d-build-$1 out
    out=$(vkd3d_dir "$cpu")
    rm -rf "$work" "$out.partial"
    mkdir -p "$work" "$out.partial"
    cd "$work"
    unpack_vkd3d "$(debian_arch "$cpu")"
    write_vkd3d_configuration >headers/config.h

    # Methods get Linux's calling convention, as those of DXVK-native and VKD3D-Proton have.
    compile_vkd3d "$cpu-linux-gnu-gcc" -O2 -fPIC -fvisibility=hidden -DWINE_UNIX_LIB -Dms_abi=sysv_abi \
        -Itools/usr/include -idirafter "$WINE_HEADERS"
    "$cpu-linux-gnu-gcc" -shared -s -Wl,-soname,libvkd3d.so.1,--no-undefined -o "$out.partial/libvkd3d.so.1" ./*.o -lm
    cp libs/vkd3d/{COPYING,AUTHORS} "$out.partial"
    # The tests compare our struct layouts and method order with these headers.
    cp -rL "$WINE_HEADERS" "$out.partial/include"
    mv "$out.partial" "$out"
    rm -rf "$work"
)

# What vkd3d's own configure script finds on Linux. Wine's copy has only the answers for Windows.
write_vkd3d_configuration() {
    grep PACKAGE_ libs/vkd3d/config.h
    echo '#define SONAME_LIBVULKAN "libvulkan.so.1"'
    echo '#define _GNU_SOURCE'
    printf '#define HAVE_%s 1\n' PTHREAD_H DLFCN_H GETTID PTHREAD_SETNAME_NP_2 DECL_PROGRAM_INVOCATION_NAME \
        BUILTIN_{ADD_OVERFLOW,CLZ,CTZ,POPCOUNT} SYNC_{ADD_AND_FETCH,BOOL_COMPARE_AND_SWAP} ATOMIC_EXCHANGE_N
}

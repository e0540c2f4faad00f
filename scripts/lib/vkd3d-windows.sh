# The reference for Direct3D 12: Wine's own, with the vkd3d that Despina runs on.
#
# Wine links vkd3d into wined3d.dll, and leaves out DXIL. So we build a wined3d.dll that has vkd3d with DXIL, and that
# forwards every other function to a copy of Wine's.
# shellcheck shell=bash

# Leaves both DLLs in $WINE_DIR/vkd3d.
ensure_windows_vkd3d() { exclusively vkd3d-windows install_windows_vkd3d; }

install_windows_vkd3d() {
    [[ -e $WINE_DIR/vkd3d ]] && return
    install_packages bison flex
    say "Building vkd3d for Windows into $WINE_DIR/vkd3d (once)"
    logged vkd3d-windows build_windows_vkd3d
}

build_windows_vkd3d() (
    set -e
    local work=$CACHE/vkd3d-build-windows tools=x86_64-w64-mingw32 name
    rm -rf "$work"
    mkdir -p "$work/out"
    cd "$work"
    unpack_vkd3d amd64
    cp libs/vkd3d/config.h headers
    ln -s "$PWD"/tools/usr/include/{vulkan,vk_video} headers
    compile_vkd3d "$tools-gcc" -O1 -I"$WINE_HEADERS" -I"$WINE_HEADERS/../msvcrt" -D_UCRT -D__WINESRC__

    # Wine loads its own file in place of any that has its signature, which is at this offset.
    cp "$WINE_DIR/root/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/wined3d.dll" out/stock.dll
    dd if=/dev/zero of=out/stock.dll bs=1 seek=64 count=16 conv=notrunc

    "$tools-nm" --defined-only --extern-only --format just-symbols ./*.o >defined
    echo EXPORTS >wined3d.def
    for name in $("$tools-objdump" -p out/stock.dll | awk '$NF ~ /^(vkd3d|wined3d)_/ { print $NF }' | sort -u); do
        if grep --quiet --line-regexp "$name" defined; then echo "$name"; else echo "$name = stock.$name"; fi
    done >>wined3d.def
    "$tools-gcc" -shared -s -static-libgcc -o out/wined3d.dll wined3d.def ./*.o \
        tools/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/libucrtbase.a -luuid -ldxguid
    mv out "$WINE_DIR/vkd3d"
    rm -rf "$work"
)

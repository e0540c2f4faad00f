# Debian's Wine, unpacked with its own C library, and a prefix for each run to copy.
# shellcheck shell=bash

# Wine's package also depends on media and device libraries, which are large and which it can do without.
WINE_PACKAGES=(libwine wine64 libz-mingw-w64 fonts-wine dxvk-wine64)
WINE_DEPENDENCIES=(libfontconfig1 libfreetype6 libgnutls30t64 libstdc++6 libunwind8 libvulkan1 libx11-6 libxcomposite1
    libxcursor1 libxext6 libxfixes3 libxi6 libxinerama1 libxrandr2 libxrender1 libxxf86vm1 fonts-liberation)
# No .NET, browser engine, desktop menus or debugger, and none of the host's USB, Bluetooth or input devices.
WINE_DISABLED='mscoree,mshtml,winemenubuilder.exe,winedbg.exe,wineusb.sys,winebth.sys,winebus.sys=d'
MINGW=x86_64-w64-mingw32

# Named after its recipe, so that a changed recipe makes a new one.
WINE_DIR=$CACHE/wine/$(sha256sum <"$ROOT/scripts/lib/wine.sh" | cut -c1-12)
WINE=$WINE_DIR/root/usr/lib/wine/wine64
WINE_SERVER=$WINE_DIR/root/usr/lib/wine/wineserver64
WINE_BUILTINS=$WINE_DIR/root/usr/lib/x86_64-linux-gnu/wine/x86_64-windows

# Leaves the folders root, prefix and dxvk in $WINE_DIR.
ensure_wine() {
    [[ $HOST_CPU == x86_64 ]] || die "Wine runs x86-64 Windows programs only on an x86-64 machine"
    exclusively wine install_wine
}

install_wine() {
    install_packages debian-archive-keyring gcc-mingw-w64-x86-64-win32 netpbm patchelf util-linux xvfb
    [[ -e $WINE_DIR/ready ]] && return
    say "Unpacking Wine from Debian $SUITE in $WINE_DIR (once; about a minute)"
    logged wine build_wine
}

build_wine() (
    set -e
    rm -rf "$WINE_DIR"
    mkdir -p "$WINE_DIR"
    # Another checkout may be using a recent one.
    find "$CACHE/wine" -mindepth 1 -maxdepth 1 -mtime +1 -exec rm -r {} +
    cd "$WINE_DIR"
    unpack_wine
    make_wine_prefix
    touch ready
)

unpack_wine() {
    local dependencies library libraries=$PWD/root/usr/lib/x86_64-linux-gnu
    mapfile -t dependencies < <(with_dependencies amd64 "${WINE_DEPENDENCIES[@]}")
    unpack_packages amd64 root "${WINE_PACKAGES[@]}" "${dependencies[@]}"
    rm -rf root/usr/share/{doc,man,locale}

    # These are Windows libraries, in spite of their names.
    mkdir dxvk
    for library in d3d10core d3d11 dxgi; do
        mv "root/usr/lib/dxvk/wine64/$library.dll.so" "dxvk/$library.dll"
    done
    # Three quarters of Wine is debugging information.
    find "$WINE_BUILTINS" -type f -size +500k -print0 | xargs -0 -n 50 -P "$(nproc)" "$MINGW-strip" --strip-debug
    # Wine takes a library for one of its own by a mark after the DOS header. Debian adds this one on installation.
    cp "root/usr/$MINGW/lib/zlib1.dll" "$WINE_BUILTINS"
    printf 'Wine builtin DLL\0' | dd of="$WINE_BUILTINS/zlib1.dll" bs=1 seek=64 conv=notrunc status=none

    # Libraries that are not here, such as the Vulkan driver, come from the system.
    patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$WINE" "$WINE_SERVER"
    patchelf --force-rpath --set-rpath "\$ORIGIN/../x86_64-linux-gnu" "$WINE" "$WINE_SERVER"
    ln -sf wineserver64 root/usr/lib/wine/wineserver
    # The server looks for its character tables here.
    ln -s . root/usr/share/wine/wine

    # The same fonts on every machine, so that pictures can be compared.
    cat >fonts.conf <<END
<fontconfig>
  <dir prefix="relative">root/usr/share/fonts</dir>
  <cachedir prefix="xdg">despina/fontconfig</cachedir>
  <include>root/usr/share/fontconfig/conf.avail/30-metric-aliases.conf</include>
</fontconfig>
END
}

# use_wine_prefix DIR: sets the environment for that prefix.
use_wine_prefix() {
    # Debian's Wine aborts if TMPDIR is set.
    unset TMPDIR FONTCONFIG_FILE WINEARCH WINEDLLPATH WINELOADER WINESERVER WAYLAND_DISPLAY
    export WINEPREFIX=$1 FONTCONFIG_PATH=$WINE_DIR USER=wine LC_ALL=C.UTF-8
    export WINEDLLOVERRIDES=$WINE_DISABLED WINEDEBUG=${WINEDEBUG:--all,err+module,err+seh,err+virtual}
}

# As Wine starts, it would look up the machine's name in DNS, and ask D-Bus for disks and CUPS for printers.
offline() { RES_OPTIONS=attempts:0 DBUS_SYSTEM_BUS_ADDRESS=disabled: CUPS_SERVER=/dev/null "$@"; }

make_wine_prefix() {
    local extension file
    use_wine_prefix "$PWD/prefix"
    unset DISPLAY
    # With no home folder, the prefix gets no links into it.
    HOME=$PWD/none XDG_CACHE_HOME=$(dirname "$CACHE") offline "$WINE" wineboot --init
    # Xvfb's only mode has a refresh rate of 0, which programs divide by. Without these, Wine makes up the usual modes.
    for extension in UseXRandR UseXVidMode; do
        offline "$WINE" reg add 'HKCU\Software\Wine\X11 Driver' /v "$extension" /d N /f
    done
    "$WINE_SERVER" --wait
    [[ -e prefix/drive_c/windows/system32/kernel32.dll ]]
    echo disable >prefix/.update-timestamp
    # Unless the user has a runtime folder, this names the folder that the server made in /tmp.
    [[ ! -s prefix/wineserver ]] || rm -rf "/tmp/$(<prefix/wineserver)" prefix/wineserver

    # Links make the prefix quick to copy.
    find prefix/drive_c -type f -size +4k -print0 | while IFS= read -r -d '' file; do
        if cmp --quiet "$file" "$WINE_BUILTINS/${file##*/}"; then
            ln -sf "$WINE_BUILTINS/${file##*/}" "$file"
        fi
    done
}

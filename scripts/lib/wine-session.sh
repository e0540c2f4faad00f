# One run of Wine: a copy of the prefix, an X server and a Wine server of its own, and the renderer.
# shellcheck shell=bash

# Each of these is in its own process session, so Ctrl+C reaches only the script, which then ends them in order. If
# the script is killed outright, the kernel sends them the signal.
DETACHED=(setsid setpriv --pdeathsig)
SESSION='' SESSION_X='' SESSION_SERVER='' SESSION_TERMINAL='' RENDERER=''
# What the direct way runs on. Wine's own Direct3D 12 is vkd3d, and cannot be mixed with DXVK's DXGI.
REFERENCE=DXVK

# The script's jobs that start programs.
SESSION_WORKERS=()

WINE_TOOLS=$WINE_DIR/tools-$(cat "$ROOT"/tests/wine/tools/* | sha256sum | cut -c1-12)

build_wine_tools() (
    [[ -d $WINE_TOOLS ]] && exit
    local out=$WINE_TOOLS.partial compile=("$MINGW-gcc" -O2 -Wall -Wextra -Werror -static -s)
    mkdir -p "$out"
    cd "$ROOT/tests/wine/tools" || exit
    "${compile[@]}" -mwindows -o "$out/attendant.exe" attendant.c
    "${compile[@]}" -shared -o "$out/proxy.dll" proxy.c frame.c proxy.def -ldxguid
    mv "$out" "$WINE_TOOLS"
)

# prepare_direct3d direct|despina: builds what that way needs. For despina, sets DESPINA and OUR_LIBRARIES.
prepare_direct3d() {
    ensure_wine
    exclusively wine build_wine_tools
    exclusively vulkan ensure_vulkan
    [[ $1 == despina ]] || return 0
    ensure_rust
    ensure_dxvk "$HOST_CPU"
    ensure_vkd3d "$HOST_CPU"
    DESPINA=$(build_for "$HOST_CPU")/despina
    OUR_LIBRARIES=$(build_wine_libraries "$HOST_CPU")
}

# await_line WHAT PID OUTPUT LOG: waits until a process that is starting has written to OUTPUT.
await_line() {
    local deadline=$((SECONDS + 120))
    until [[ -s $3 ]]; do
        if ! kill -0 "$2" 2>/dev/null || ((SECONDS > deadline)); then
            cat "$4" >&2
            die "$1 did not start"
        fi
        sleep 0.02
    done
}

# install_direct3d direct|despina: puts that way's libraries in the prefix, and sets the environment to use them.
install_direct3d() {
    local library libraries=$WINE_DIR/dxvk
    if [[ $1 == direct && $REFERENCE == vkd3d ]]; then
        # Wine's DXGI would look for its adapter with OpenGL, which this X server lacks.
        export WINE_D3D_CONFIG=renderer=vulkan
        ensure_windows_vkd3d
        cp --remove-destination "$WINE_DIR"/vkd3d/*.dll "$WINEPREFIX/drive_c/windows/system32"
        WINEDLLOVERRIDES+=";wined3d=n"
        return
    fi
    if [[ $1 == despina ]]; then
        libraries=$OUR_LIBRARIES/x86_64-windows
        export WINEDLLPATH=$OUR_LIBRARIES
    fi
    cp --remove-destination "$libraries"/*.dll "$WINEPREFIX/drive_c/windows/system32"
    for library in d3d10core d3d11 d3d12 dxgi; do
        [[ ! -e $libraries/$library.dll ]] || WINEDLLOVERRIDES+=";$library=n"
    done
}

# Puts tests/wine/tools/proxy.c in front of d3d11.dll.
install_proxy() {
    local system=$WINEPREFIX/drive_c/windows/system32
    mv "$system/d3d11.dll" "$system/d3d11_real.dll"
    cp "$WINE_TOOLS/proxy.dll" "$system/d3d11.dll"
}

start_x_server() {
    # Only those who can read the cookie may connect. The fields are: any host, any display, the method, 16 bytes.
    export XAUTHORITY=$SESSION/xauthority
    { printf '\xff\xff\0\0\0\0\0\x12MIT-MAGIC-COOKIE-1\0\x10' && head -c 16 /dev/urandom; } >"$XAUTHORITY"
    "${DETACHED[@]}" TERM Xvfb -displayfd 1 -auth "$XAUTHORITY" -screen 0 1920x1080x24 -nolisten tcp -noreset \
        -extension GLX >"$SESSION/display" 2>"$SESSION/x.log" &
    SESSION_X=$!
}

# The renderer's DXVK has its own settings, so these are only for running directly.
configure_dxvk() {
    export DXVK_LOG_LEVEL=${DXVK_LOG_LEVEL:-error} DXVK_LOG_PATH=${DXVK_LOG_PATH:-none} DXVK_STATE_CACHE=0
    # Xvfb cannot take frames from a GPU's memory.
    export MESA_VK_WSI_DEBUG=sw
}

# start_session direct|despina: afterwards, "$WINE" PROGRAM runs a program. The caller must call end_session.
start_session() {
    SESSION=$(mktemp -d /tmp/despina-wine.XXXXXX)
    start_x_server
    cp -a "$WINE_DIR/prefix" "$SESSION"
    use_wine_prefix "$SESSION/prefix"
    install -m 400 <(printf %s "${SESSION#/tmp/}") "$WINEPREFIX/wineserver"
    install_direct3d "$1"

    "${DETACHED[@]}" INT "$WINE_SERVER" --foreground --persistent >"$SESSION/server.log" 2>&1 &
    SESSION_SERVER=$!
    await_line "the X server" "$SESSION_X" "$SESSION/display" "$SESSION/x.log"
    DISPLAY=:$(<"$SESSION/display")
    export DISPLAY
    # A program that found no server would start another, which we would not know of.
    until [[ -S $(server_folder)/socket ]]; do
        kill -0 "$SESSION_SERVER" 2>/dev/null || die "Wine's server did not start: $(<"$SESSION/server.log")"
        sleep 0.02
    done
    WINEDEBUG=-all offline setsid "$WINE" "$WINE_TOOLS/attendant.exe" >&2 &
    await_line Wine $! "$WINEPREFIX/drive_c/ready" "$SESSION/server.log"
}

# Debian's Wine keeps its socket in the user's runtime folder if there is one, or else in the folder of /tmp that
# the prefix names.
server_folder() {
    local parent=/run/user/$UID/wine
    [[ -r /run/user/$UID ]] || parent=$SESSION
    printf '%s/server-%x-%x\n' "$parent" "$(stat --format %d "$WINEPREFIX")" "$(stat --format %i "$WINEPREFIX")"
}

# start_renderer NAME [FLAG...]: starts `despina vtest` for the programs that follow. Its log goes to standard error.
start_renderer() {
    export VTEST_SOCKET_NAME=$SESSION/$1.socket
    "${DETACHED[@]}" TERM env -u DISPLAY "$DESPINA" vtest --socket "$VTEST_SOCKET_NAME" "${@:2}" >"$SESSION/$1.out" &
    RENDERER=$!
    await_line "the renderer" "$RENDERER" "$SESSION/$1.out" /dev/null
}

# stop_process SIGNAL PID: ends a child, by force if it takes over ten seconds.
stop_process() {
    local deadline=$((SECONDS + 10))
    kill "-$1" "$2" || return 0
    while kill -0 "$2"; do
        ((SECONDS < deadline)) || kill -KILL "$2" || true
        sleep 0.02
    done
    # Otherwise the shell reports how it ended.
    wait "$2" || true
} 2>/dev/null

# Wine's server ends every Windows process as it stops.
stop_wine() {
    stop_process INT "$SESSION_SERVER"
    SESSION_SERVER=
}

end_session() {
    local worker
    [[ $SESSION ]] || return 0
    for worker in "${SESSION_WORKERS[@]}"; do
        stop_process TERM "$worker"
    done
    stop_wine
    stop_process TERM "$RENDERER"
    stop_process TERM "$SESSION_X"
    [[ ${WINEPREFIX:-} != "$SESSION/prefix" ]] || rm -rf "$(server_folder)"
    rm -rf "$SESSION"
    [[ ! $SESSION_TERMINAL || $(stty --save) == "$SESSION_TERMINAL" ]] || stty "$SESSION_TERMINAL"
    SESSION='' SESSION_X='' RENDERER=''
}

# Makes the script call end_session however it ends.
end_session_on_exit() {
    trap 'trap "" HUP INT TERM; end_session' EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
}

# vkd3d's own tests of Direct3D 12, built for Windows from Debian's source package.
# shellcheck shell=bash

VKD3D_TESTS=$CACHE/vkd3d-tests/$(sha256sum <"$ROOT/scripts/lib/vkd3d-tests.sh" | cut -c1-12)

# Leaves the list names, and d3d12.exe, which runs the one test that VKD3D_TEST_FILTER names.
ensure_vkd3d_tests() { exclusively vkd3d-tests install_vkd3d_tests; }

install_vkd3d_tests() {
    [[ -e $VKD3D_TESTS/d3d12.exe ]] && return
    install_packages mingw-w64-tools xz-utils
    say "Building vkd3d's tests from Debian $SUITE in $VKD3D_TESTS (once)"
    logged vkd3d-tests build_vkd3d_tests
}

build_vkd3d_tests() (
    set -e
    local description
    rm -rf "$VKD3D_TESTS"
    mkdir -p "$VKD3D_TESTS/source"
    cd "$VKD3D_TESTS"
    suite_apt apt-get amd64 source --download-only vkd3d
    tar --extract --file vkd3d_*.orig.tar.?z --directory source --strip-components 1
    rm vkd3d_*

    for description in source/include/vkd3d_d*.idl; do
        "$MINGW-widl" -h -Isource/include -o "${description%.idl}.h" "$description"
    done
    # The filter would also take every test whose name starts with it.
    sed -i 's/!strstr(name, \(vkd3d_test_state.test_name_filter\))/strcmp(name, \1)/' source/include/private/vkd3d_test.h
    sed -n 's/^    run_test(test_\([a-z0-9_]*\));.*/\1/p' source/tests/d3d12.c >names
    [[ -s names ]]

    printf '#define HAVE_SYNC_%s_AND_FETCH 1\n' ADD SUB >source/include/config.h
    "$MINGW-gcc" -O1 -w -Isource/include -Isource/include/private -o partial.exe source/tests/d3d12.c -ld3d12 -ldxgi
    mv partial.exe d3d12.exe
)

# Wine's own tests of Direct3D 11, built from Debian's source package.
# shellcheck shell=bash

WINE_TESTS=$CACHE/wine-tests/$(sha256sum <"$ROOT/scripts/lib/wine-tests.sh" | cut -c1-12)

# Leaves the folder source, the list names, and d3d11.exe, whose second argument names the one test that it runs.
ensure_wine_tests() { exclusively wine-tests install_wine_tests; }

install_wine_tests() {
    [[ -e $WINE_TESTS/d3d11.exe ]] && return
    install_packages perl-base xz-utils
    say "Building Wine's tests from Debian $SUITE in $WINE_TESTS (once)"
    logged wine-tests build_wine_tests
}

build_wine_tests() (
    set -e
    rm -rf "$WINE_TESTS"
    mkdir -p "$WINE_TESTS/source"
    cd "$WINE_TESTS"
    suite_apt apt-get amd64 source --download-only wine
    tar --extract --file wine_*.orig.tar.* --directory source --strip-components 1 \
        --wildcards --no-wildcards-match-slash '*/include' '*/dlls/'{d3d11,d3d10core,dxgi}/tests
    rm wine_*

    # The suite has no way to run one test, so each statement that starts one gets a condition. No line moves.
    perl -0777 -ne '
        my ($tests, $main) = split /^(?=START_TEST)/m;
        $main =~ s/^    (?=(?:queue_\w+\([^;]*?)?\btest_(\w+))/    if (!strcmp(argv[2], "$1")) /mg;
        print $tests, $main' source/dlls/d3d11/tests/d3d11.c >d3d11.c
    sed -n 's/^    if (!strcmp(argv\[2\], "\([a-z0-9_]*\)")).*/\1/p' d3d11.c >names
    [[ -s names ]]

    # MinGW's headers stand in for those that Wine's build generates.
    printf '%s\n' 'LIBRARY ntdll.dll' EXPORTS __wine_dbg_strdup NtQueryObject >ntdll.def
    "$MINGW-dlltool" --input-def ntdll.def --output-lib ntdll.a
    "$MINGW-gcc" -O1 -w -DSTANDALONE -D__WINESRC__ -DNTSYSAPI=DECLSPEC_IMPORT -DDECLSPEC_EXPORT= \
        -idirafter source/include -o partial.exe d3d11.c ntdll.a -ld3d11 -ldxgi -ld3dcompiler_47 -lgdi32
    mv partial.exe d3d11.exe
)

# The emulated hosts: QEMU emulates a CPU's virtualization extensions, so Linux inside it has real KVM.
# shellcheck shell=bash

BED_PACKAGES=(busybox-static libstdc++6 libvulkan1 mesa-vulkan-drivers passt qemu-utils swtpm virtiofsd)
BED_MODULES=(virtio_pci virtio_console 9pnet_virtio 9p kvm-amd)
# These make devices for the host to pass on. Only the jobs that want them load them.
BED_EXTRA_MODULES=(dummy_hcd usb_f_hid usb_f_mass_storage usbhid hid-generic usb-storage sd_mod evdev uinput snd-aloop)

# Named after its recipe, so that a changed recipe makes a new one.
bed_dir() {
    echo "$CACHE/bed/$1-$(cat "$ROOT/scripts/lib/"{bed.sh,bed-init} | sha256sum | cut -c1-12)"
}

ensure_qemu() {
    local version package=qemu-system-arm
    [[ $1 == x86_64 ]] && package='qemu-system-x86'
    version=$("qemu-system-$1" --version 2>/dev/null | sed -n '1s/.*version \([0-9]*\).*/\1/p') || true
    ((${version:-0} >= 10)) || install_recent_packages "$package"
}

# ensure_bed CPU
ensure_bed() {
    ensure_qemu "$1"
    exclusively "bed-$1" install_bed "$1"
}

install_bed() {
    [[ -e $(bed_dir "$1")/root.cpio ]] && return
    install_packages binutils cpio xz-utils debian-archive-keyring
    say "Making the emulated $1 host from Debian $SUITE in $(bed_dir "$1") (once)"
    logged "bed-$1" build_bed "$1"
}

# unpack_linux ARCH: leaves ./kernel, and its modules in ./linux.
unpack_linux() {
    unpack_packages "$1" linux "$(with_dependencies "$1" "linux-image-$1" | grep '^linux-image-[0-9]')"
    mv linux/boot/vmlinuz-* kernel
}

# copy_modules DIR NAME...: with those that they need. DIR/order says how to load them. Built-in ones are skipped.
copy_modules() {
    local into=$1 module file needs
    shift
    mkdir -p "$into"
    for module in "${@//-/_}"; do
        file=$(find linux -name "${module//_/[-_]}.ko.xz")
        [[ $file && ! -e $into/$module.ko ]] || continue
        xz --decompress --stdout "$file" >"$into/$module.ko"
        IFS=, read -ra needs < <(tr '\0' '\n' <"$into/$module.ko" | sed -n 's/^depends=//p')
        copy_modules "$into" "${needs[@]}"
        echo "$module" >>"$into/order"
    done
}

# unpack_root ARCH PACKAGE...: leaves a small system in ./root.
unpack_root() {
    local arch=$1 packages
    mapfile -t packages < <(with_dependencies "$@")
    unpack_packages "$arch" root "${packages[@]}"
    rm -rf root/usr/share/{doc,man,locale} root/usr/lib/*/gconv
    mkdir -p root/{dev,etc,proc,sys,tmp,run,root,usr/sbin,var/tmp}
    ln -sf usr/bin usr/sbin usr/lib usr/lib64 root/
}

# archive DIR: prints it as an initial RAM disk.
archive() { (cd "$1" && find . | cpio --quiet --create --format newc --owner 0:0); }

firmware_package() { if [[ $1 == x86_64 ]]; then echo ovmf; else echo qemu-efi-aarch64; fi; }

# intercept_cr8 MODULE: QEMU 10 aborts if a nested guest writes CR8 while an interrupt waits, as OVMF does under load.
# kvm-amd intercepts such writes until an optional hook lets them through, so this blanks the relocation that sets it.
intercept_cr8() {
    local hook table index signature_mark=$'~Module signature appended~\n'
    hook=$(readelf --wide --syms "$1" | awk '$8 == "svm_update_cr8_intercept" { sub(/^0*/, "", $2); print $2 }')
    read -r table index < <(readelf --wide --relocs "$1" | awk -v hook="$hook" '
        /^Relocation section/ { is_wanted = $3 ~ /rela.init.data/; table = $6; start = NR + 2 }
        is_wanted && $5 == ".text" && $7 == hook { print table, NR - start }')
    head -c 8 /dev/zero | dd of="$1" bs=1 seek=$((table + 24 * index + 8)) conv=notrunc status=none
    truncate --size "-${#signature_mark}" "$1"
}

build_bed() (
    set -e
    rm -rf "$CACHE/bed/$1-"*
    mkdir -p "$(bed_dir "$1")"
    cd "$(bed_dir "$1")"

    unpack_linux "$(debian_arch "$1")"
    unpack_root "$(debian_arch "$1")" "${BED_PACKAGES[@]}" "$(firmware_package "$1")"
    find root/usr \( -name 'libvulkan_*.so' -o -name '*_icd*.json' -o -name '*VkLayer*' \) ! -name '*lvp*' -delete
    # Flash images are nearly all padding, and every byte here takes RAM and time to unpack.
    rm -f root/usr/share/AAVMF/*snakeoil*
    mkdir root/{job,share}
    printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >root/etc/passwd
    echo 'nameserver 127.0.0.1' >root/etc/resolv.conf
    copy_modules root/modules "${BED_MODULES[@]}"
    copy_modules root/extra-modules "${BED_EXTRA_MODULES[@]}"
    [[ $1 != x86_64 ]] || intercept_cr8 root/modules/kvm_amd.ko
    install -m 755 "$ROOT/scripts/lib/bed-init" root/init

    archive root >root.cpio.partial
    rm -rf root linux
    mv root.cpio.partial root.cpio
)

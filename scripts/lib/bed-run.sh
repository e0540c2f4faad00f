# Runs an emulated host, and says where one is stuck.
# shellcheck shell=bash

BED_QEMU=
BED_READERS=()
# A boot takes about ten seconds.
BOOT_SECONDS=90

# start_bed CPU JOB [SHARE]: boots the host, which runs JOB/command and leaves JOB/status.
start_bed() {
    local cpu=$1 job=$2 share=${3:-} name
    local place=${job//,/,,}
    # When any x86 core restores its FPU, QEMU 10 rewrites a word of the first core's flags with no lock. That can undo
    # a switch to or from nested paging, so the first core is a spare that runs no guest.
    # On a busy machine, Linux's check of the timer fails and it panics.
    local qemu=(-machine q35 -cpu 'EPYC,check=off' -smp 3) options='console=ttyS0 isolcpus=0 no_timer_check'
    if [[ $cpu == aarch64 ]]; then
        options=console=ttyAMA0
        qemu=(-machine 'virt,virtualization=on,gic-version=3' -cpu neoverse-n1 -smp 2)
    fi
    qemu+=(-accel 'tcg,thread=multi' -m 5G -nodefaults -nic none -display none -no-reboot
        -kernel "$(bed_dir "$cpu")/kernel" -initrd "$(bed_dir "$cpu")/root.cpio"
        -append "$options quiet panic=-1 sysrq_always_enabled" -serial chardev:console -mon monitor
        -virtfs "local,path=$place,mount_tag=job,security_model=none" -device virtio-serial-pci)
    [[ $share ]] && qemu+=(-virtfs "local,path=${share//,/,,},mount_tag=share,security_model=none,multidevs=remap")
    mkfifo "$job"/{console.in,monitor.in,stdout,stderr}
    for name in console monitor; do
        qemu+=(-chardev "file,id=$name,path=$place/$name.log,input-path=$place/$name.in")
    done
    for name in stdout stderr; do
        qemu+=(-chardev "file,id=$name,path=$place/$name" -device "virtserialport,chardev=$name,name=$name")
    done
    cat "$job/stdout" &
    BED_READERS=($!)
    cat "$job/stderr" >&2 &
    BED_READERS+=($!)
    exec {BED_CONSOLE}<>"$job/console.in" {BED_MONITOR}<>"$job/monitor.in"
    # Holding the pipes open lets their readers end even if QEMU never starts. QEMU dies with this script.
    setpriv --pdeathsig KILL "qemu-system-$cpu" "${qemu[@]}" </dev/null 7>"$job/stdout" 8>"$job/stderr" &
    BED_QEMU=$!
}

# await_command_start JOB: fails if the host is still booting after $BOOT_SECONDS.
await_command_start() {
    local start=$SECONDS
    while [[ ! -e $1/started ]] && kill -0 "$BED_QEMU" 2>/dev/null; do
        ((SECONDS - start <= BOOT_SECONDS)) || return 1
        sleep 0.1
    done
}

# await_bed SECONDS: waits for the host to end, and for its output. Fails if it runs for longer, unless that is 0.
await_bed() {
    local start=$SECONDS
    while kill -0 "$BED_QEMU" 2>/dev/null; do
        (($1 == 0 || SECONDS - start <= $1)) || return 1
        sleep 0.1
    done
    BED_QEMU=
    wait
    BED_READERS=()
}

stop_bed() {
    local process
    for process in $BED_QEMU "${BED_READERS[@]}"; do
        kill -KILL "$process" || true
        wait "$process" || true
    done 2>/dev/null
}

# await_quiet FILE: waits until it has stopped growing, for at most half a minute.
await_quiet() {
    local before
    for _ in {1..30}; do
        before=$(stat --format %s "$1")
        sleep 1
        [[ $(stat --format %s "$1") != "$before" ]] || return 0
    done
}

# describe_bed CPU JOB: prints what the emulator and the host's kernel know of a host that is still running.
describe_bed() {
    local cpu=$1 job=$2 key
    touch "$job"/{monitor,console}.log
    # First, as an interrupt from the console may wake a host that has missed one.
    echo 'info registers -a' >&"$BED_MONITOR"
    [[ $cpu == aarch64 ]] || printf 'info lapic %d\n' 0 1 2 >&"$BED_MONITOR"
    await_quiet "$job/monitor.log"
    echo "==> The emulated host's CPUs"
    tr -d '\r' <"$job/monitor.log" | grep -Ev '^(QEMU |\(qemu\)|FPR|[XYZ]MM|[QZP][0-9]|$)' || echo 'QEMU does not answer'

    # A break and then a key is SysRq: show every message, the CPUs' stacks, and every task's.
    for key in 9 l t; do
        echo 'chardev-send-break console' >&"$BED_MONITOR"
        sleep 0.5
        printf %s "$key" >&"$BED_CONSOLE"
        await_quiet "$job/console.log"
    done
    echo "==> The emulated host's console"
    # Frames with a question mark are only guesses.
    tr -d '\r' <"$job/console.log" | grep -v '\]  ? ' || true
}

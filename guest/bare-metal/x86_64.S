# Stands in for firmware, and does with four CPUs what Windows does and Linux does not. It restarts
# in each way that a PC has, and counts its boots in the variables' flash. Each check prints a line.
# Interrupts stay off, and the program looks for them in the local APIC.

        .equ    VARIABLES, 0xffff0000
        .equ    IO_APIC, 0xfec00000
        .equ    APIC, 0xfee00000
        .equ    IO_APIC_WINDOW, IO_APIC + 0x10
        .equ    APIC_SVR, APIC + 0xf0
        .equ    APIC_IRR, APIC + 0x200
        .equ    APIC_ICR, APIC + 0x300

        # I/O ports.
        .equ    PIT_COUNTER0, 0x40
        .equ    PIT_CONTROL, 0x43
        .equ    KEYBOARD_COMMAND, 0x64
        .equ    RTC_INDEX, 0x70
        .equ    SYSTEM_CONTROL_A, 0x92
        .equ    SERIAL, 0x3f8
        .equ    FW_CFG_SELECTOR, 0x510
        .equ    PM1A_CONTROL, 0x604
        .equ    RESET_CONTROL, 0xcf9

        # The base of Hyper-V's CPUID leaves and of its MSRs, and then those MSRs' offsets.
        .equ    HYPER_V, 0x40000000
        .equ    GUEST_OS_ID, 0x00
        .equ    HYPERCALL, 0x01
        .equ    VP_INDEX, 0x02
        .equ    REFERENCE_TSC, 0x21
        .equ    APIC_FREQUENCY, 0x23
        .equ    SCONTROL, 0x80
        .equ    SIMP, 0x83
        .equ    SINT2, 0x92
        .equ    STIMER0_CONFIG, 0xb0
        .equ    STIMER0_COUNT, 0xb1

        # Addresses in RAM.
        .equ    TRAMPOLINE, 0x1000
        .equ    SEEN, 0x2000
        .equ    HYPERCALL_PAGE, 0x3000
        .equ    TSC_PAGE, 0x4000
        .equ    MESSAGE_PAGE, 0x5000
        .equ    BUFFER, 0x6000
        .equ    STACK, 0x8000

        .macro  say text
        mov     $7f, %esi
        mov     $8f - 7f, %ecx
        mov     $SERIAL, %dx
        rep outsb
        jmp     8f
7:      .ascii  "\text"
8:
        .endm

        .macro  check condition, what
        j\condition 5f
        say     "FAILED: \what\n"
        jmp     6f
5:      say     "ok: \what\n"
6:
        .endm

        .macro  put size, register, port, value
        mov     $\port, %dx
        mov     $\value, %\register
        out\size %\register, %dx
        .endm

        .macro  leaf number
        mov     $\number, %eax
        cpuid
        .endm

        .macro  read number
        mov     $HYPER_V + \number, %ecx
        rdmsr
        .endm

        .macro  write number, value
        mov     $HYPER_V + \number, %ecx
        mov     $\value, %eax
        xor     %edx, %edx
        wrmsr
        .endm

        .macro  route pin, entry
        movl    $0x10 + 2 * \pin, IO_APIC
        movl    $\entry, IO_APIC_WINDOW
        .endm

        # Waits for an interrupt to be pending, and hangs if it never is.
        .macro  await vector, what
1:      testl   $1 << (\vector % 32), APIC_IRR + \vector >> 5 * 16
        jz      1b
        say     "ok: \what\n"
        .endm

        .code32
start:  mov     $16, %ax
        mov     %ax, %ds
        mov     %ax, %es
        mov     %ax, %ss
        mov     $STACK, %esp
        movl    $0x1ff, APIC_SVR

        leaf    HYPER_V
        xor     $HYPER_V + 10, %eax
        xor     $0x76482074, %edx       # "t Hv"
        mov     %eax, %ebp
        or      %edx, %ebp
        leaf    HYPER_V + 1
        xor     $0x31237648, %eax       # "Hv#1"
        or      %eax, %ebp
        check   z, "the interface is Hyper-V's"
        leaf    HYPER_V + 0x100
        cmp     $0x4b4d564b, %ebx       # "KVMK"
        check   e, "KVM's leaves come next"
        leaf    HYPER_V + 3
        xor     $0xa7f, %eax
        xor     $0x110, %edx
        or      %edx, %eax
        check   z, "the privileges are all there"
        leaf    HYPER_V + 4
        # KVM never recommends the local flush, and wants no automatic end of interrupt only
        # with a hardware APIC.
        or      $0x202, %eax
        xor     $0x62e, %eax
        xor     $0xfff, %ebx
        or      %ebx, %eax
        check   z, "so is the advice"

        # A fault in any of these would restart the machine too early.
        .irp    number, 0x00, 0x01, 0x02, 0x10, 0x20, 0x21, 0x22, 0x71, 0x72, 0x73, 0x80, 0x81, 0x82, 0x83, 0x90, 0xb0
        read    \number
        .endr
        read    APIC_FREQUENCY
        cmp     $1000000000, %eax
        check   e, "each MSR reads, and the APIC's timer has 1 GHz"

        write   GUEST_OS_ID, 1
        write   HYPERCALL, HYPERCALL_PAGE | 1
        mov     $0x5c, %eax             # HvPostMessage, for which there is nobody.
        .irp    register, edx, ebx, edi, esi
        xor     %\register, %\register
        .endr
        mov     $BUFFER, %ecx
        mov     $HYPERCALL_PAGE, %ebp
        call    *%ebp
        cmp     $2, %ax
        check   e, "a hypercall for VMBus fails"

        write   SCONTROL, 1
        write   SIMP, MESSAGE_PAGE | 1
        write   SINT2, 0x60
        write   STIMER0_COUNT, 10000
        write   STIMER0_CONFIG, 2 << 16 | 0b11
        await   0x60, "a synthetic timer fires"

        movl    $1, IO_APIC
        mov     IO_APIC_WINDOW, %eax
        movl    $0, IO_APIC_WINDOW
        cmp     IO_APIC_WINDOW, %eax
        check   e, "the IOAPIC's version stays"

        route   2, 0x30
        put     b, al, PIT_CONTROL, 0x34
        put     b, al, PIT_COUNTER0, 0
        put     b, al, PIT_COUNTER0, 0x10
        await   0x30, "the PIT reaches pin 2"
        route   8, 0x40
        put     w, ax, RTC_INDEX, 0x420b
        await   0x40, "the clock's periodic interrupt reaches pin 8"

        put     w, ax, FW_CFG_SELECTOR, 0
        inc     %dx
        mov     $BUFFER, %edi
        mov     $4, %ecx
        rep insb
        cmpl    $0x554d4551, BUFFER     # "QEMU"
        check   e, "a string instruction reads fw_cfg"

        # Starts the other CPUs with an INIT and a start-up IPI.
        mov     $other_cpu, %esi
        mov     $TRAMPOLINE, %edi
        mov     $other_cpu_end - other_cpu, %ecx
        rep movsb
        movl    $0xc4500, APIC_ICR
        movl    $0xc4600 | TRAMPOLINE >> 12, APIC_ICR
1:      cmpl    $0x03020100, SEEN
        jne     1b
        say     "ok: each CPU's index is its APIC id\n"

        write   REFERENCE_TSC, TSC_PAGE | 1
        cmpl    $0, TSC_PAGE
        check   ne, "the reference TSC page is valid"

        # Programs the next boot's number into the flash, and ends this boot in its own way.
        movzbl  VARIABLES, %ebx
        lea     1(%ebx), %eax
        movb    $0x10, VARIABLES
        mov     %al, VARIABLES
        movb    $0xff, VARIABLES
        jmp     *endings(, %ebx, 4)

endings:
        .long   1f, 2f, 3f, 4f, 5f
1:      put     b, al, RESET_CONTROL, 6
        jmp     .
2:      put     b, al, SYSTEM_CONTROL_A, 3
        jmp     .
3:      put     b, al, KEYBOARD_COMMAND, 0xfe
        jmp     .
4:      lidt    descriptors
        ud2
5:      put     w, ax, PM1A_CONTROL, 1 << 13
        jmp     .

        .code16
other_cpu:
        leaf    1
        shr     $24, %ebx
        read    VP_INDEX
        mov     %al, SEEN(%bx)
1:      hlt
        jmp     1b
other_cpu_end:

real_mode:
        lgdtl   %cs:table - start + 0x1000
        mov     $0x11, %eax
        mov     %eax, %cr0
        ljmpl   $8, $start

        # Already accessed, as the CPU cannot note that in flash.
descriptors:
        .quad   0, 0x00cf9b000000ffff, 0x00cf93000000ffff
table:  .word   23
        .long   descriptors

        .org    0xeff0
        jmp     real_mode
        .org    0xf000

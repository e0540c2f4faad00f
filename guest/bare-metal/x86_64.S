# Stands in for firmware, and does with four CPUs what Windows does and Linux does not. It restarts in each way that a
# PC has, and counts its boots in the variables' flash. Each check prints a line. Interrupts stay off: they are looked
# for in the local APIC.

        .equ    VARIABLES, 0xffff0000
        .equ    IO_APIC, 0xfec00000
        .equ    APIC, 0xfee00000
        .equ    HYPER_V, 0x40000000
        # In RAM.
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
        mov     $0x3f8, %dx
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
        movl    $\entry, IO_APIC + 0x10
        .endm

        # Hangs unless it comes.
        .macro  await vector, what
1:      testl   $1 << (\vector % 32), APIC + 0x200 + \vector >> 5 * 16
        jz      1b
        say     "ok: \what\n"
        .endm

        .code32
start:  mov     $16, %ax
        mov     %ax, %ds
        mov     %ax, %es
        mov     %ax, %ss
        mov     $STACK, %esp
        movl    $0x1ff, APIC + 0xf0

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
        # KVM never recommends the local flush, and wants no automatic end of interrupt only with a hardware APIC.
        or      $0x202, %eax
        xor     $0x62e, %eax
        xor     $0xfff, %ebx
        or      %ebx, %eax
        check   z, "so is the advice"

        # A fault in any of these would restart the machine too early.
        .irp    number, 0x00, 0x01, 0x02, 0x10, 0x20, 0x21, 0x22, 0x71, 0x72, 0x73, 0x80, 0x81, 0x82, 0x83, 0x90, 0xb0
        read    \number
        .endr
        read    0x23
        cmp     $1000000000, %eax
        check   e, "each MSR reads, and the APIC's timer has 1 GHz"

        write   0x00, 1
        write   0x01, HYPERCALL_PAGE | 1
        mov     $0x5c, %eax             # HvPostMessage, for which there is nobody.
        .irp    register, edx, ebx, edi, esi
        xor     %\register, %\register
        .endr
        mov     $BUFFER, %ecx
        mov     $HYPERCALL_PAGE, %ebp
        call    *%ebp
        cmp     $2, %ax
        check   e, "a hypercall for VMBus fails"

        write   0x80, 1
        write   0x83, MESSAGE_PAGE | 1
        write   0x92, 0x60
        write   0xb1, 10000
        write   0xb0, 2 << 16 | 0b11
        await   0x60, "a synthetic timer fires"

        movl    $1, IO_APIC
        mov     IO_APIC + 0x10, %eax
        movl    $0, IO_APIC + 0x10
        cmp     IO_APIC + 0x10, %eax
        check   e, "the IOAPIC's version stays"

        route   2, 0x30
        put     b, al, 0x43, 0x34
        put     b, al, 0x40, 0
        put     b, al, 0x40, 0x10
        await   0x30, "the PIT reaches pin 2"
        route   8, 0x40
        put     w, ax, 0x70, 0x420b
        await   0x40, "the clock's periodic interrupt reaches pin 8"

        put     w, ax, 0x510, 0
        inc     %dx
        mov     $BUFFER, %edi
        mov     $4, %ecx
        rep insb
        cmpl    $0x554d4551, BUFFER     # "QEMU"
        check   e, "a string instruction reads fw_cfg"

        mov     $other_cpu, %esi
        mov     $TRAMPOLINE, %edi
        mov     $other_cpu_end - other_cpu, %ecx
        rep movsb
        movl    $0xc4500, APIC + 0x300
        movl    $0xc4600 | TRAMPOLINE >> 12, APIC + 0x300
1:      cmpl    $0x03020100, SEEN
        jne     1b
        say     "ok: each CPU's index is its APIC id\n"

        write   0x21, TSC_PAGE | 1
        cmpl    $0, TSC_PAGE
        check   ne, "the reference TSC page is valid"

        movzbl  VARIABLES, %ebx
        lea     1(%ebx), %eax
        movb    $0x10, VARIABLES
        mov     %al, VARIABLES
        movb    $0xff, VARIABLES
        jmp     *endings(, %ebx, 4)

endings:
        .long   1f, 2f, 3f, 4f, 5f
1:      put     b, al, 0xcf9, 6
        jmp     .
2:      put     b, al, 0x92, 3
        jmp     .
3:      put     b, al, 0x64, 0xfe
        jmp     .
4:      lidt    descriptors
        ud2
5:      put     w, ax, 0x604, 1 << 13
        jmp     .

        .code16
other_cpu:
        leaf    1
        shr     $24, %ebx
        read    0x02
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

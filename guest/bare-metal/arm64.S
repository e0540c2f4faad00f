// Stands in for firmware, and does with four CPUs what Windows does and Linux does not. It restarts
// twenty times, and needs no RAM. Each check prints a line.

        .equ    GIC, 0x08000000
        .equ    REDISTRIBUTOR, 0x080a0000
        .equ    SERIAL, 0x09000000
        // The clock's match register lasts across restarts, so it counts them.
        .equ    BOOTS, 0x09010004
        .equ    TPM, 0x0c000000
        .equ    HIGH, 0xffffff8000000000

        .equ    GICR_WAKER, REDISTRIBUTOR + 0x14
        .equ    GICR_IGROUPR0, REDISTRIBUTOR + 0x10080
        .equ    GICR_ISENABLER0, REDISTRIBUTOR + 0x10100
        .equ    SPURIOUS_INTERRUPT, 1023

        // Offsets in the TPM's command response buffer interface.
        .equ    CRB_LOC_CTRL, 0x08
        .equ    CRB_CTRL_START, 0x4c
        .equ    CRB_CTRL_CMD_SIZE, 0x58
        .equ    CRB_BUFFER, 0x80

        // PSCI functions.
        .equ    CPU_OFF, 0x84000002
        .equ    SYSTEM_OFF, 0x84000008
        .equ    SYSTEM_RESET, 0x84000009
        .equ    CPU_ON, 0xc4000003
        .equ    AFFINITY_INFO, 0xc4000004

        .macro  say text
        adr     x20, 8f
        bl      print
        b       9f
8:      .asciz  "\text"
        .balign 4
9:
        .endm

        .macro  check condition, what
        b.\condition 6f
        say     "FAILED: \what\n"
        b       7f
6:      say     "ok: \what\n"
7:
        .endm

        .macro  psci function
        ldr     w0, =\function
        hvc     #0
        .endm

        .macro  set register, value
        ldr     x0, =\value
        msr     \register, x0
        isb
        .endm

        .macro  put address, value
        ldr     x0, =\address
        ldr     w1, =\value
        str     w1, [x0]
        .endm

        .macro  timer kind, line
        set     cnt\kind\()_tval_el0, 1000
        set     cnt\kind\()_ctl_el0, 1
1:      wfi
        mrs     x1, icc_iar1_el1
        cmp     x1, #SPURIOUS_INTERRUPT
        b.eq    1b
        set     cnt\kind\()_ctl_el0, 0
        msr     icc_eoir1_el1, x1
        cmp     x1, #\line
        check   eq, "timer \line fires"
        .endm

start:  bl      check_counter

        // Starts each other CPU in turn, and waits until it has turned itself off.
        mov     x19, #1
1:      mov     x1, x19
        adr     x2, other_cpu
        psci    CPU_ON
2:      mov     x1, x19
        mov     x2, #0
        psci    AFFINITY_INFO
        cmp     x0, #1
        b.ne    2b
        add     x19, x19, #1
        cmp     x19, #4
        b.ne    1b

        ldr     w0, =0xc3001234
        smc     #0
        cmn     w0, #1
        check   eq, "an unknown SMC returns an error"

        // Both timers' lines, in group 1.
        put     GIC, 0x12
        put     GICR_WAKER, 0
        put     GICR_IGROUPR0, 0xffffffff
        put     GICR_ISENABLER0, 1 << 27 | 1 << 30
        set     icc_sre_el1, 7
        set     icc_pmr_el1, 0xff
        set     icc_igrpen1_el1, 1
        timer   v, 27
        timer   p, 30

        // Both halves of the address space have 39 bits and the same tables. Only the high one
        // stays.
        set     mair_el1, 0xff00
        set     ttbr0_el1, first_level
        set     ttbr1_el1, first_level
        set     tcr_el1, 2 << 30 | 25 << 16 | 25
        set     cpacr_el1, 3 << 20
        set     vbar_el1, HIGH + vectors
        set     sctlr_el1, 0x30d00801
        ldr     x0, =HIGH + high
        br      x0
high:   set     tcr_el1, 2 << 30 | 25 << 16 | 1 << 7 | 25
        ldr     x19, =HIGH + TPM

        ldp     w1, w2, [x19, #CRB_CTRL_CMD_SIZE]
        ldr     w3, =TPM + CRB_BUFFER
        cmp     w1, #0xf80
        ccmp    w2, w3, #0, eq
        check   eq, "LDP reads the control area of the TPM"

        ldr     x1, =0x00000c0000000180 // TPM2_Startup
        ldr     x2, =0x4401
        stp     x1, x2, [x19, #CRB_BUFFER]
        add     x4, x19, #CRB_BUFFER
        ldr     x5, [x4], #8
        ldr     q0, [x19, #CRB_BUFFER]
        mov     x6, v0.d[1]
        sub     x4, x4, x19
        cmp     x5, x1
        ccmp    x6, x2, #0, eq
        mov     x7, #CRB_BUFFER + 8
        ccmp    x4, x7, #0, eq
        check   eq, "STP, a post-indexed load and a vector load agree"

        put     HIGH + TPM + CRB_LOC_CTRL, 1
        put     HIGH + TPM + CRB_CTRL_START, 1
1:      ldr     w1, [x0]
        cbnz    w1, 1b
        ldr     x1, [x19, #CRB_BUFFER]
        ldrh    w2, [x19, #CRB_BUFFER + 8]
        ldr     x3, =0x00000a0000000180
        cmp     x1, x3
        ccmp    w2, #0, #0, eq
        check   eq, "the TPM starts"

        mov     x23, #0
        ld4     {v0.16b - v3.16b}, [x19]
        and     x23, x23, #0x3f
        cmp     x23, #0x10
        check   eq, "any other access takes an external abort"

        ldr     x0, =HIGH + BOOTS
        ldr     w1, [x0]
        add     w1, w1, #1
        str     w1, [x0]
        cmp     w1, #20
        b.hi    1f
        psci    SYSTEM_RESET
1:      psci    SYSTEM_OFF

other_cpu:
        bl      check_counter
        psci    CPU_OFF

check_counter:
        mov     x24, x30
        set     pmcr_el0, 1
        set     pmcntenset_el0, 1 << 31
        mrs     x1, pmccntr_el0
        mov     x0, #0x10000
1:      subs    x0, x0, #1
        b.ne    1b
        mrs     x2, pmccntr_el0
        mrs     x3, id_aa64dfr0_el1
        tst     x3, #0xf00
        ccmp    x2, x1, #0, ne
        check   hi, "the cycle counter runs"
        ret     x24

// Prints the text at x20, in whichever half this code runs.
print:  adr     x21, start
        ldr     x22, =SERIAL
        add     x21, x21, x22
1:      ldrb    w22, [x20], #1
        cbz     w22, 2f
        strb    w22, [x21]
        b       1b
2:      ret

        .ltorg
        .balign 2048
vectors:
        .skip   0x200
        // A synchronous exception: leave its syndrome in x23, and skip the instruction.
        mrs     x23, elr_el1
        add     x23, x23, #4
        msr     elr_el1, x23
        mrs     x23, esr_el1
        eret

        .balign 4096
first_level:
        .quad   second_level + 3
        .balign 4096
second_level:
        // Blocks of 2 MiB: this flash as memory, and then devices that are never executed.
        .quad   0x405
        .set    block, 1
        .rept   511
        .quad   3 << 53 | block << 21 | 0x401
        .set    block, block + 1
        .endr

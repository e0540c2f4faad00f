/* The build script defines load_address. */
ENTRY(_start)

SECTIONS {
    . = load_address;
    .text : { *(.text .text.*) }
    .rodata : ALIGN(4096) { *(.rodata .rodata.*) }
    .data : ALIGN(4096) { *(.data .data.* .got .got.*) }
    .bss : { *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table .gcc_except_table.* .note.*) }
}

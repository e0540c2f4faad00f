//! The compiled entry points of `tests/shaders/basic.hlsl`.

macro_rules! shaders {
    ($($name:ident = $entry:literal,)*) => {$(
        pub const $name: &[u8] = include_bytes!(concat!("../../shaders/basic.", $entry, ".dxbc"));
    )*};
}

shaders! {
    COVER = "cover_vs",
    TRIANGLE = "triangle_vs",
    ORANGE = "orange_ps",
    COLOUR = "colour_ps",
    COPY = "copy_ps",
    ARGUMENTS = "arguments_cs",
    GRID_HULL = "grid_hs",
    GRID_DOMAIN = "grid_ds",
}

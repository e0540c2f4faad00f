//! Makes Rust's identifiers and literals from the description's names and numbers.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::quote;

pub(super) fn ident(name: &str) -> Ident {
    Ident::new(name, Span::call_site())
}

/// A number without a suffix, so that it takes the type of its context.
pub(super) fn number(value: u32) -> Literal {
    Literal::u32_unsuffixed(value)
}

/// An index or a length without a suffix.
pub(super) fn index(value: usize) -> Literal {
    Literal::usize_unsuffixed(value)
}

/// A number in hexadecimal, which is how logs show command types.
pub(super) fn hex(value: u32) -> TokenStream {
    tokens(&format!("{value:#x}"))
}

/// Splits text that is known to be Rust into tokens.
pub(super) fn tokens(text: &str) -> TokenStream {
    text.parse()
        .unwrap_or_else(|error| panic!("`{text}` is not Rust: {error}"))
}

/// The generic parameters of a type that may borrow from a command.
pub(super) fn lifetime_if(borrows: bool) -> TokenStream {
    if borrows { quote!(<'a>) } else { quote!() }
}

/// `VSSetShader` becomes `vs_set_shader`, and `CreateTexture2D` becomes `create_texture2d`. The
/// usual crates for this would split the latter at its last letter.
pub(super) fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if index > 0 && letter.is_ascii_uppercase() {
            let follows_lower = letters[index - 1].is_ascii_lowercase();
            let precedes_lower = letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
            if follows_lower || precedes_lower {
                snake.push('_');
            }
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// `plane_array` becomes `PlaneArray`.
pub(super) fn camel_case(name: &str) -> Ident {
    let mut camel = String::new();
    for word in name.split('_') {
        let (first, rest) = word.split_at(1);
        camel.push_str(&first.to_uppercase());
        camel.push_str(rest);
    }
    ident(&camel)
}

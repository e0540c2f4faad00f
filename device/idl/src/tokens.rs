//! Splits a file of the description into words, strings and punctuation, for the parser.

use crate::error::{Error, Location, Result};

/// A position in a file. Tokens are cut from the text as the parser asks for them.
pub(crate) struct Tokens<'a> {
    file: &'static str,
    /// The line on which `rest` starts.
    line: usize,
    /// The text that is left, which starts with a token unless it is empty.
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(file: &'static str, text: &'a str) -> Self {
        let mut tokens = Self {
            file,
            line: 1,
            rest: text,
        };
        tokens.skip_blanks_and_comments();
        tokens
    }

    /// Where the next token is.
    pub(crate) fn location(&self) -> Location {
        Location {
            file: self.file,
            line: self.line,
        }
    }

    /// An error that says what the next token should have been.
    pub(crate) fn unexpected(&self, expected: &str) -> Error {
        let found = match self.peek() {
            "" => "the end of the file".to_owned(),
            token => format!("`{token}`"),
        };
        self.location()
            .error(format!("expected {expected}, but found {found}"))
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next token, which is empty at the end of the file.
    pub(crate) fn peek(&self) -> &'a str {
        let rest = self.rest;
        let is_in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let length = match rest.chars().next() {
            None => 0,
            // A quotation mark that nothing closes is a token by itself, which no rule takes.
            Some('"') => rest[1..].find('"').map_or(1, |end| end + 2),
            Some(first) if is_in_word(first) => {
                rest.len() - rest.trim_start_matches(is_in_word).len()
            }
            Some(_) if rest.starts_with("->") || rest.starts_with("..") => 2,
            Some(first) => first.len_utf8(),
        };
        &rest[..length]
    }

    /// Takes the next token if it is the given one, and returns whether it was.
    pub(crate) fn accept(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.take(token.len());
        }
        is_next
    }

    pub(crate) fn expect(&mut self, token: &str) -> Result<()> {
        if !self.accept(token) {
            return Err(self.unexpected(&format!("`{token}`")));
        }
        Ok(())
    }

    pub(crate) fn name(&mut self) -> Result<String> {
        let token = self.peek();
        if !token.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(self.unexpected("a name"));
        }
        Ok(self.take(token.len()).to_owned())
    }

    /// Takes a string, and returns what is between its quotation marks.
    pub(crate) fn string(&mut self) -> Result<String> {
        let token = self.peek();
        let Some(text) = token.strip_prefix('"').and_then(|it| it.strip_suffix('"')) else {
            return Err(self.unexpected("text between quotation marks"));
        };
        self.take(token.len());
        Ok(text.to_owned())
    }

    pub(crate) fn is_at_number(&self) -> bool {
        self.rest.starts_with(|first: char| first.is_ascii_digit())
    }

    pub(crate) fn number(&mut self) -> Result<u32> {
        let token = self.peek();
        let parsed = match token.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16),
            None => token.parse(),
        };
        let number = parsed.map_err(|_| self.unexpected("a number"))?;
        self.take(token.len());
        Ok(number)
    }

    /// Takes a Rust expression, which runs to a semicolon or to the end of the line.
    pub(crate) fn expression(&mut self) -> Result<String> {
        let length = self.rest.find(['\n', ';']).unwrap_or(self.rest.len());
        let expression = self.rest[..length].trim_end();
        if let Err(error) = syn::parse_str::<syn::Expr>(expression) {
            return Err(self.location().error(format!(
                "`{expression}` is not a Rust expression: {error}. A `require` ends with its line."
            )));
        }
        self.take(length);
        Ok(expression.to_owned())
    }

    /// Takes items between brackets, with commas between them and perhaps after the last.
    pub(crate) fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.accept(close) {
            items.push(item(self)?);
            if self.peek() != close && !self.accept(",") {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// Takes some bytes, and moves on to the token after them.
    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest[..length];
        self.advance(length);
        self.skip_blanks_and_comments();
        taken
    }

    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            if !self.rest.starts_with('#') {
                return;
            }
            self.advance(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    fn advance(&mut self, length: usize) {
        let (passed, rest) = self.rest.split_at(length);
        self.line += passed.matches('\n').count();
        self.rest = rest;
    }
}

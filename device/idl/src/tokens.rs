//! Splits the notation into words, strings and punctuation.

pub(crate) struct Tokens<'a> {
    file: &'a str,
    text: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(file: &'a str, text: &'a str) -> Self {
        Self {
            file,
            text,
            rest: text,
        }
    }

    pub(crate) fn fail(&self, problem: &str) -> ! {
        let line = self.text[..self.text.len() - self.rest.len()]
            .matches('\n')
            .count()
            + 1;
        panic!("{}:{line}: {problem}", self.file)
    }

    /// The next token, or "" at the end.
    pub(crate) fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self
                .rest
                .split_once('\n')
                .map_or("", |(_, after)| after)
                .trim_start();
        }
        let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let length = match self.rest.chars().next() {
            None => 0,
            Some('"') => {
                self.rest[1..]
                    .find('"')
                    .unwrap_or_else(|| self.fail("this string never ends"))
                    + 2
            }
            Some(c) if in_word(c) => self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len()),
            Some(_) if self.rest.starts_with("->") || self.rest.starts_with("..") => 2,
            Some(c) => c.len_utf8(),
        };
        &self.rest[..length]
    }

    fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    pub(crate) fn accept(&mut self, token: &str) -> bool {
        self.peek() == token && self.take() == token
    }

    pub(crate) fn expect(&mut self, token: &str) {
        if !self.accept(token) {
            self.fail(&format!("expected `{token}`"));
        }
    }

    pub(crate) fn name(&mut self) -> String {
        if !self.peek().starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.fail("expected a name");
        }
        self.take().to_owned()
    }

    pub(crate) fn string(&mut self) -> String {
        if !self.peek().starts_with('"') {
            self.fail("expected a string");
        }
        self.take().trim_matches('"').to_owned()
    }

    pub(crate) fn at_number(&mut self) -> bool {
        self.peek().starts_with(|c: char| c.is_ascii_digit())
    }

    pub(crate) fn number(&mut self) -> u32 {
        let token = self.take();
        let number = token
            .strip_prefix("0x")
            .map_or_else(|| token.parse(), |hex| u32::from_str_radix(hex, 16));
        number.unwrap_or_else(|_| self.fail("expected a number"))
    }

    /// The text up to the end of the line or a semicolon.
    pub(crate) fn expression(&mut self) -> String {
        let (expression, rest) = self
            .rest
            .split_at(self.rest.find(['\n', ';']).unwrap_or(self.rest.len()));
        self.rest = rest;
        expression.trim().to_owned()
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    pub(crate) fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        self.expect(open);
        let mut items = Vec::new();
        while !self.accept(close) {
            items.push(item(self));
            if self.peek() != close {
                self.expect(",");
            }
        }
        items
    }
}

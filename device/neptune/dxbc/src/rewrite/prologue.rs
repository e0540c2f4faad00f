//! The code that rewriting inserts before a phase's first operation.

use crate::format::encode::Words;

/// The declarations that a phase lacks, and then the operations that give its registers their first
/// values.
#[derive(Default)]
pub(super) struct Prologue {
    declarations: Words,
    operations: Words,
}

impl Prologue {
    pub(super) fn declare(&mut self, declaration: Words) {
        self.declarations.extend(declaration);
    }

    pub(super) fn run(&mut self, operations: Words) {
        self.operations.extend(operations);
    }

    pub(super) fn into_words(self) -> Words {
        [self.declarations, self.operations].concat()
    }
}

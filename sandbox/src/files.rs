//! Landlock: which files can be opened. Those that are open already stay usable.

use std::error::Error;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};

/// The newest that we know. An older kernel enforces what it can.
const VERSION: ABI = ABI::V6;

/// Each path is a file, or a folder with all below it. One that does not exist is passed over.
#[derive(Clone, Debug, Default)]
pub struct Files {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

impl Files {
    /// TCP goes too, and so do signals and abstract sockets that lead outside.
    pub(crate) fn enforce(&self) -> Result<(), Box<dyn Error>> {
        let special =
            AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::MakeSym;
        let status = Ruleset::default()
            .handle_access(AccessFs::from_all(VERSION))?
            .handle_access(AccessNet::from_all(VERSION))?
            .scope(Scope::from_all(VERSION))?
            .create()?
            .add_rules(path_beneath_rules(
                &self.readable,
                AccessFs::from_read(VERSION),
            ))?
            .add_rules(path_beneath_rules(
                &self.writable,
                AccessFs::from_all(VERSION) & !special,
            ))?
            .restrict_self()?;
        if status.ruleset == RulesetStatus::NotEnforced {
            return Err("this kernel does not enforce it".into());
        }
        Ok(())
    }
}

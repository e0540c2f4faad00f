//! Limits which files a thread can open, with Landlock. Those that are open already stay usable.

use std::error::Error;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};

/// The newest version of Landlock that we know. An older kernel enforces what it can.
const VERSION: ABI = ABI::V6;

/// The files that a renderer can open.
///
/// Each path is a file, or a folder with all below it. One that does not exist is passed over.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// These can be read and executed.
    pub readable: Vec<PathBuf>,
    /// These can be read and changed, but not executed.
    pub writable: Vec<PathBuf>,
}

impl Files {
    /// Takes all other files from this thread. It also loses TCP, and the signals and abstract
    /// sockets that lead out of its sandbox.
    pub(crate) fn enforce(&self) -> Result<(), Box<dyn Error>> {
        let read = AccessFs::from_read(VERSION);
        // A renderer may not run what it writes, nor leave links or devices for others to open.
        let withheld =
            AccessFs::Execute | AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::MakeSym;
        let write = AccessFs::from_all(VERSION) & !withheld;

        // Landlock denies whatever a ruleset handles, except where a rule allows it.
        let deny_all = Ruleset::default()
            .handle_access(AccessFs::from_all(VERSION))?
            .handle_access(AccessNet::from_all(VERSION))?
            .scope(Scope::from_all(VERSION))?
            .create()?;
        let status = deny_all
            .add_rules(path_beneath_rules(&self.readable, read))?
            .add_rules(path_beneath_rules(&self.writable, write))?
            .restrict_self()?;

        if status.ruleset == RulesetStatus::NotEnforced {
            return Err("this kernel does not enforce it".into());
        }
        Ok(())
    }
}

//! The Lua of a command. A script has only the rules that its calls need, since Redis defines them anew on each run.

use std::collections::HashMap;
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use super::job::Job;
use crate::rule::Script;

pub(super) struct Lua {
    pub(super) source: String,
    pub(super) sha: String,
}

/// What follows the rules in a script.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Ending {
    /// For plain takes alone.
    Takes,
    /// For any steps but those that take as much as there is.
    Steps,
    /// For any steps.
    StepsUpTo,
}

impl Ending {
    fn files(self) -> &'static [&'static str] {
        const AFTER: &str = include_str!("after.lua");
        match self {
            Self::Takes => &[include_str!("takes.lua")],
            Self::Steps => &[AFTER],
            Self::StepsUpTo => &[include_str!("up_to.lua"), AFTER],
        }
    }
}

/// The scripts made so far, by their rules' kinds and their ending.
#[derive(Default)]
pub(super) struct Scripts(HashMap<(Vec<&'static str>, Ending), Arc<Lua>>);

impl Scripts {
    pub(super) fn for_jobs(&mut self, jobs: &[Job], ending: Ending) -> Arc<Lua> {
        let mut rules: Vec<Script> = Vec::new();
        for entry in jobs.iter().flat_map(|job| &job.call.entries) {
            if let Err(at) = rules.binary_search_by_key(&entry.script.kind, |rule| rule.kind) {
                rules.insert(at, entry.script);
            }
        }
        let lua = self.0.entry((rules.iter().map(|rule| rule.kind).collect(), ending)).or_insert_with(|| {
            let mut source = String::from(include_str!("before.lua"));
            source.extend(rules.iter().map(|rule| rule.lua).chain(ending.files().iter().copied()));
            Arc::new(Lua { sha: ::redis::Script::new(&source).get_hash().into(), source })
        });
        Arc::clone(lua)
    }
}

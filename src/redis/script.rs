//! The Lua of a call. A script has only the rules that its call needs, since Redis defines them anew on each run.

use std::collections::HashMap;
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use super::call::Call;

pub(super) struct Lua {
    pub(super) source: String,
    pub(super) sha: String,
}

/// The scripts made so far, by their rules' kinds.
#[derive(Default)]
pub(super) struct Scripts(HashMap<Vec<&'static str>, Arc<Lua>>);

impl Scripts {
    pub(super) fn for_call(&mut self, call: &Call) -> Arc<Lua> {
        let mut rules: Vec<_> = call.entries.iter().map(|entry| entry.script).collect();
        rules.sort_by_key(|rule| rule.kind);
        rules.dedup_by_key(|rule| rule.kind);
        let lua = self.0.entry(rules.iter().map(|rule| rule.kind).collect()).or_insert_with(|| {
            let files = rules.iter().map(|rule| rule.lua);
            let source: String = [include_str!("before.lua")]
                .into_iter()
                .chain(files)
                .chain([include_str!("after.lua")])
                .collect();
            Arc::new(Lua { sha: ::redis::Script::new(&source).get_hash().into(), source })
        });
        Arc::clone(lua)
    }
}

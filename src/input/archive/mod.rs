//! The members of an archive that are wanted, in the order in which it stores them.

pub(super) mod tar;
pub(super) mod zip;

use std::io::{self, Read};

use glob::Pattern;

use super::select::SHELL;
use super::{Filter, Input, PassedOver, is_litter};

/// Takes a member's name and its bytes.
pub(super) type Visit<'a> = dyn FnMut(&str, &mut dyn Read) -> io::Result<()> + 'a;

/// A member's name without `./`, doubled slashes, or a slash at either end.
pub(super) fn tidy(name: &str) -> String {
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// The part of `name` that the user did not spell out, if it is `wanted` or lies below it.
pub(super) fn below<'a>(name: &'a str, wanted: &str) -> Option<&'a str> {
    match name.strip_prefix(wanted)? {
        rest if wanted.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// Decides which members are read.
pub(super) struct Members<'a> {
    input: &'a Input,
    filter: &'a Filter,
    wanted: &'a str,
    glob: Option<Pattern>,
    passed_over: PassedOver,
    any_read: bool,
    any_matched: bool,
    /// The first few that did not match.
    others: Vec<String>,
}

impl<'a> Members<'a> {
    pub fn new(input: &'a Input, filter: &'a Filter) -> Self {
        let wanted = input.member.as_deref().unwrap_or("");
        Self {
            input,
            filter,
            wanted,
            glob: Pattern::new(wanted).ok(),
            passed_over: PassedOver::default(),
            any_read: false,
            any_matched: wanted.is_empty(),
            others: Vec::new(),
        }
    }

    /// The member's name, if it is to be read. `odd` says what it is, unless a regular file.
    fn admit(&mut self, stored_name: &str, odd: Option<&str>) -> Option<String> {
        if stored_name.ends_with('/') {
            return None;
        }
        let name = tidy(stored_name);
        let is_match = || self.glob.as_ref().is_some_and(|glob| glob.matches_with(&name, SHELL));
        let Some(below) = below(&name, self.wanted).or_else(|| is_match().then_some("")) else {
            self.others.extend((self.others.len() < 5).then_some(name));
            return None;
        };
        self.any_matched = true;
        if !below.is_empty() && !self.filter.admits(&name) {
            return None;
        }
        let litter = below.split('/').any(|part| part != ".." && is_litter(part));
        if let Some(why) = litter.then_some("hidden or litter").or(odd) {
            self.passed_over.add(self.input.origin.member(&name), why);
            return None;
        }
        self.any_read = true;
        Some(name)
    }

    /// What was passed over or, if nothing was read, why not.
    pub fn finish(self) -> Result<PassedOver, String> {
        match (self.any_read, self.any_matched) {
            (true, _) => Ok(self.passed_over),
            (false, true) => Err(self.filter.explain_nothing().into()),
            (false, false) => Err(format!(
                "the archive has no member {:?}. It begins with {}; tar -tf or unzip -l lists the rest",
                self.wanted,
                self.others.join(", ")
            )),
        }
    }
}

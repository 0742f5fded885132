//! Resolves the classes whose ids are known before any record is read: from `--labels`, from the
//! `--vocab` dataset, or from a Hugging Face `ClassLabel`.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::formats::ColumnarFile;
use crate::input::{Input, RecordError};
use crate::options::Config;
use crate::util::{join_truncated, quote_excerpt};
use crate::vocab::TermList;

#[derive(Default)]
pub(super) struct ClassTable {
    /// The classes in id order, or `None` if they are collected from the documents.
    pub list: Option<TermList>,
    pub allowed: AllowedClasses,
    pub reads_names: bool,
    /// The classes of the `--vocab` dataset.
    pub inherited: BTreeSet<String>,
}

/// The classes that a label field may hold.
#[derive(Debug, Default)]
pub(super) enum AllowedClasses {
    #[default]
    Any,
    /// The classes of `--labels`. Records of other classes are skipped.
    Listed,
    /// A closed set of classes. Any other class is an error.
    Fixed(FixedClasses),
}

#[derive(Debug)]
pub(super) struct FixedClasses {
    pub classes: BTreeSet<String>,
    /// The class name for each id, if one `ClassLabel` with non-numeric names defines the classes.
    pub by_number: Vec<String>,
    /// The origin of the classes and the first few of them, for error messages.
    description: String,
}

impl FixedClasses {
    fn new(origin: &str, classes: &[String]) -> Self {
        let description =
            format!("{origin}, which has {}", join_truncated(classes.iter().map(quote_excerpt)));
        Self { classes: classes.iter().cloned().collect(), by_number: Vec::new(), description }
    }

    pub fn unknown_class_error(&self, class: &str) -> RecordError {
        let cause = format!("the class {} has no id in {}", quote_excerpt(class), self.description);
        RecordError::fatal(cause, "To add a class, list the old and new classes with --labels")
    }
}

impl ClassTable {
    /// Builds the table. `inherited` is the `--vocab` dataset's label table, and `declared` holds
    /// the names of any `ClassLabel`.
    pub fn new(
        config: &Config,
        provided: Option<TermList>,
        (declared, is_one_list): (Vec<String>, bool),
        folders: &BTreeSet<String>,
    ) -> Result<Self> {
        let inherited_classes = provided
            .iter()
            .flat_map(TermList::iter)
            .map(|(class, _)| String::from_utf8_lossy(class).into());
        let inherited_classes: Vec<String> = inherited_classes.collect();
        let asked = config.input.labels.as_ref().unwrap_or(&inherited_classes);
        // `--labels 0,2` means the numbers of a `ClassLabel`.
        let reads_names = asked.is_empty() || intersects(asked, &declared);
        let (list, allowed) = match (&config.input.labels, provided) {
            (Some(listed), Some(provided)) if intersects(listed, &inherited_classes) => {
                let has_id = HashSet::<_>::from_iter(&inherited_classes);
                let new = Vec::from_iter(listed.iter().filter(|class| !has_id.contains(class)));
                let list = if new.is_empty() {
                    provided
                } else {
                    TermList::from_classes(inherited_classes.iter().chain(new))
                };
                (Some(list), AllowedClasses::Listed)
            }
            (Some(listed), _) => (Some(TermList::from_classes(listed)), AllowedClasses::Listed),
            (None, Some(provided)) => (
                Some(provided),
                AllowedClasses::Fixed(FixedClasses::new("the --vocab dataset", &inherited_classes)),
            ),
            (None, None) if declared.is_empty() => (None, AllowedClasses::Any),
            (None, None) => {
                let mut fixed = FixedClasses::new("the ClassLabel of the other files", &declared);
                if is_one_list && declared.iter().all(|name| name.parse::<usize>().is_err()) {
                    fixed.by_number = declared.clone();
                }
                (Some(TermList::from_classes(&declared)), AllowedClasses::Fixed(fixed))
            }
        };
        if let AllowedClasses::Fixed(fixed) = &allowed
            && let Some(new) = folders.difference(&fixed.classes).next()
        {
            return Err(Error::corpus(fixed.unknown_class_error(new).message()));
        }
        Ok(Self { list, allowed, reads_names, inherited: BTreeSet::from_iter(inherited_classes) })
    }
}

fn intersects(these: &[String], those: &[String]) -> bool {
    let those = HashSet::<_>::from_iter(those);
    these.iter().any(|class| those.contains(class))
}

/// Returns the names that `field` has as a `ClassLabel` in any of `files`, in order of first
/// appearance, and whether all those files have the same list.
pub(super) fn declared_names(files: Vec<&Input>, field: &str) -> Result<(Vec<String>, bool)> {
    let of_file = |input: &&Input| Ok(ColumnarFile::open(input)?.class_names(field));
    let mut names = Vec::new();
    let mut seen = HashSet::new();
    let mut is_one_list = true;
    for file_names in files.par_iter().map(of_file).collect::<Vec<Result<_>>>() {
        let Some(file_names) = file_names? else { continue };
        is_one_list &= names.is_empty() || names == file_names;
        names.extend(file_names.into_iter().filter(|name| seen.insert(name.clone())));
    }
    Ok((names, is_one_list))
}

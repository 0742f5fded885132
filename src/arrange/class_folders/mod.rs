//! For `compile labels`, decides whether the classes come from a field or from folder names, and
//! assigns each document in a class folder its class.

mod layout;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use shardc_reader::format::manifest::LABEL;

use super::names::{hinted_split, holds_records};
use crate::error::{Error, Result};
use crate::formats::InputReader;
use crate::input::{Convention, Input, Listing, Root};
use crate::options::{InputConfig, TRAIN, split_words};
use crate::util::{join_truncated, quote_excerpt};
use layout::{ClassLayout, Placement};

/// The folder in which aclImdb keeps its reviews without a class.
const UNLABELLED: &str = "unsup";
/// The number of files to sample when looking for a label field.
const SAMPLED_FILES: usize = 3;

/// Assigns a class and a split to each file in a class folder, and skips files that are not
/// documents.
pub(super) fn assign(
    listing: &mut Listing,
    config: &InputConfig,
    input_reader: &InputReader,
) -> Result<()> {
    let shown = join_truncated(listing.roots.iter().map(|root| &root.display_name));
    listing.merge_sibling_folders(|root| is_one_class(root, config));
    let roots = std::mem::take(&mut listing.roots);
    let wanted = config.labels.as_ref().map(|all| all.iter().map(String::as_str).collect());
    let mut assigner =
        ClassAssigner { listing, wanted, classes: BTreeSet::new(), empty_splits: Vec::new() };
    let mut has_label_field = false;
    let mut taken_classes = HashMap::new();
    for mut root in roots {
        let layout = ClassLayout::detect(&root, assigner.wanted.as_ref());
        if is_labelled_by_field(&root, &layout, config, input_reader) {
            has_label_field = true;
            skip_plain_text(&mut root, assigner.listing, config);
            assigner.listing.roots.push(root);
        } else {
            layout.check(&root)?;
            taken_classes.extend(layout.taken_classes(&root));
            let placements = layout.placements(&root);
            assigner.add(root, placements);
        }
    }
    let ClassAssigner { classes, empty_splits, .. } = assigner;
    // A file that `--split` moved out of a class folder keeps its class.
    let files = listing.roots.iter_mut().flat_map(|root| &mut root.files);
    for file in files.filter(|file| file.origin.class.is_none()) {
        file.origin.class = taken_classes.get(&file.listed.file_id).cloned();
    }
    let absent = config.labels.iter().flatten().find(|&label| !classes.contains(&label[..]));
    if let Some(label) = absent.filter(|_| !has_label_field) {
        let found = if classes.is_empty() {
            "There is no class folder".into()
        } else {
            format!(
                "The classes are {}",
                join_truncated(classes.iter().map(|class| quote_excerpt(&**class)))
            )
        };
        let message = format!(
            "the class {} in --labels has no folder here, or its folder has no document. {found}. \
             Check --labels and --include. If the class folders are deeper down, pass their \
             parent folders with --split NAME=PATH",
            quote_excerpt(label)
        );
        return Err(Error::input(shown, message));
    }
    for (shown, split, is_whole) in empty_splits {
        let message = format!(
            "the split {split} gets no documents, because none of its folders is listed in --labels"
        );
        if is_whole {
            return Err(Error::input(shown, format!("{message}. Check their spelling")));
        }
        listing.notes.push(format!("{shown}: {message}"));
    }
    Ok(())
}

/// Whether `root` may be the folder of one class, as each match of `reviews/*` is: a flat folder of
/// plain text that is not named after a split.
fn is_one_class(root: &Root, config: &InputConfig) -> bool {
    let name = root.display_name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let is_document = |file: &Input| !root.path_of(file).contains('/') && !file.has_fields(config);
    !config.specifies_fields && hinted_split(name).is_none() && root.files.iter().all(is_document)
}

/// Whether the classes of `root` come from a field of its records, or from partition folders such
/// as `label=pos`.
fn is_labelled_by_field(
    root: &Root,
    layout: &ClassLayout,
    config: &InputConfig,
    input_reader: &InputReader,
) -> bool {
    if config.label_field.is_some()
        || root.files.iter().any(|file| file.origin.partition_value(LABEL).is_some())
    {
        return true;
    }
    let is_records = |file: &&Input| holds_records(Convention::ClassFolders, file, config);
    let classes = layout.classes();
    if classes.is_empty() {
        let may_have_fields = |file: &Input| {
            file.listed.is_exact_path && file.origin.format_from_extension().is_none()
        };
        return root.files.iter().any(|file| is_records(&file) || may_have_fields(file));
    }
    if config.labels.iter().flatten().any(|label| classes.contains(&label[..])) {
        return false;
    }
    // The training file is the most likely to have labels, so it is sampled first.
    let any_has = |files: &[&Input], field: &str| {
        let for_training =
            files.iter().find(|file| split_words(root.path_of(file)).any(|word| word == TRAIN));
        let mut sample = for_training.into_iter().chain(files).take(SAMPLED_FILES);
        sample.any(|file| input_reader.first_records_have_field(file, field))
    };
    let loose = root
        .files
        .iter()
        .enumerate()
        .filter(|&(at, file)| is_records(&file) && layout.class_of(at).is_none());
    let loose = Vec::from_iter(loose.map(|(_, file)| file));
    let splits =
        BTreeSet::from_iter(loose.iter().flat_map(|file| split_words(file.origin.file_name())));
    if splits.contains(TRAIN) && splits.len() > 1 {
        // Next to several folders of documents, files such as `train.csv` may only be lists of
        // those documents.
        return classes.len() == 1 || any_has(&loose, config.text_field());
    }
    let are_all_records = config.field.is_some() || root.files.iter().all(|file| is_records(&file));
    classes.len() == 1 && any_has(&loose, LABEL)
        || are_all_records && any_has(&Vec::from_iter(&root.files), LABEL)
}

/// Skips plain text files that lie beside files of records, because they have no label field.
fn skip_plain_text(root: &mut Root, listing: &mut Listing, config: &InputConfig) {
    if !root.files.iter().any(|file| file.has_fields(config)) {
        return;
    }
    let field = config.label_field.as_deref().unwrap_or(LABEL);
    let is_plain = |file: &Input| {
        // With --label-field, any file in a subfolder is read as records. A top-level file such as
        // `dev.txt` is a split.
        let is_meant = if root.path_of(file).contains('/') {
            config.label_field.is_some()
        } else {
            split_words(file.origin.file_name()).next().is_some()
        };
        let is_text =
            file.origin.format_from_extension().is_some() || !root.path_of(file).contains('/');
        is_text
            && !is_meant
            && !file.has_fields(config)
            && !file.listed.is_exact_path
            && file.origin.partition_value(field).is_none()
    };
    let reasons = root.files.iter().map(|file| is_plain(file).then_some("it has no label field"));
    root.skip_files(reasons.collect(), &mut listing.skipped_files);
}

/// Collects the roots whose classes are folders.
struct ClassAssigner<'a> {
    /// The listing, with the roots that have been processed so far.
    listing: &'a mut Listing,
    /// The classes of `--labels`.
    wanted: Option<HashSet<&'a str>>,
    /// Every class seen, including those not in `--labels`.
    classes: BTreeSet<Arc<str>>,
    /// The splits that `--labels` leaves without documents: (root, split, whether the whole root is
    /// empty).
    empty_splits: Vec<(String, String, bool)>,
}

impl ClassAssigner<'_> {
    /// Adds the files of `root` to the listing, as one root per split. `placements` has an entry
    /// for each file.
    fn add(&mut self, mut root: Root, placements: Vec<Placement>) {
        let mut splits = BTreeMap::<_, Vec<_>>::new();
        let mut last_skipped = String::new();
        for (mut file, Placement { split, class, skip_reason, suffix_len }) in
            std::mem::take(&mut root.files).into_iter().zip(placements)
        {
            let split = root.split.clone().or(split.map(String::from));
            let is_unwanted =
                |class: &str| self.wanted.as_ref().is_some_and(|all| !all.contains(class));
            let why = skip_reason
                .or(class.as_deref().is_some_and(is_unwanted).then_some("not in --labels"));
            if let Some(class) = class.as_ref().filter(|&class| !self.classes.contains(class)) {
                self.classes.insert(class.clone());
            }
            if let Some(why) = why {
                let shown = &file.origin.display_name;
                let folder = shown.get(..shown.len().saturating_sub(suffix_len)).unwrap_or(shown);
                if folder != last_skipped {
                    self.listing.skipped_files.add(folder, why);
                    last_skipped = folder.into();
                }
                if skip_reason.is_none() {
                    splits.entry(split).or_default();
                }
                continue;
            }
            let is_unlabelled = self.wanted.is_none() && class.as_deref() == Some(UNLABELLED);
            file.origin.class = if is_unlabelled { Some("".into()) } else { class };
            splits.entry(split).or_default().push(file);
        }
        let is_whole = splits.values().all(Vec::is_empty);
        for (split, files) in splits {
            if files.is_empty() {
                self.empty_splits.push((
                    root.display_name.clone(),
                    split.unwrap_or_else(|| TRAIN.into()),
                    is_whole,
                ));
                continue;
            }
            let mut part = root.subset(split, files);
            part.has_class_folders = true;
            self.listing.roots.push(part);
        }
    }
}

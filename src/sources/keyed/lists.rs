//! Expands list files: adds the files that a list names to the inputs, right after the list.

use super::file_type::FileType;
use super::locate::Locator;
use crate::decode::ArchiveAccess;
use crate::error::Result;
use crate::formats::InputReader;
use crate::input::{Input, Listing, RecordError, Root};
use crate::sources::SetupContext;

pub(crate) fn add_listed_files(listing: &mut Listing, setup: SetupContext) -> Result<()> {
    let config = &setup.input_reader.config;
    let locator = Locator::new(config, &[], setup.tracker)?;
    let mut listed = Listing::default();
    for root in &listing.roots {
        for list in root.files.iter().filter(|file| file.is_explicit && file.listed.error.is_none())
        {
            if FileType::detect(list, setup.input_reader, &locator)? == FileType::List {
                for mut named in files_of(list, setup.input_reader, &locator)? {
                    named.split = root.split.clone();
                    listed.roots.push(named);
                }
            }
        }
    }
    listed.expand_archives(ArchiveAccess::Seekable, setup.spooler(), |_| true)?;
    listing.members.extend(listed.files().filter(|file| file.in_archive().is_some()).cloned());
    listing.roots.append(&mut listed.roots);
    listing.skipped_files.merge(listed.skipped_files);
    Ok(())
}

/// Returns a root for each file that `list` names.
fn files_of(list: &Input, input_reader: &InputReader, locator: &Locator) -> Result<Vec<Root>> {
    let text = list.read_text(input_reader.config.encoding)?;
    let root = |(line, path): (u64, &str)| {
        let fail =
            |cause, remedy| RecordError::fatal(cause, remedy).to_error(&list.origin, Some(line));
        let found = locator.find(path.trim_end_matches([' ', '\t']), list);
        let mut file = found.ok_or_else(|| {
            fail(locator.not_found_message("TOC", path.trim()), "Correct the path, or add --root")
        })?;
        if !file.is_packed()? && FileType::detect(&file, input_reader, locator)? == FileType::List {
            let cause =
                format!("{} is not a TOC, but looks like another list of files", file.origin);
            return Err(fail(cause, "Pass each list as an input"));
        }
        (file.listed.argument, file.listed.position) = (list.listed.argument, list.listed.position);
        file.is_explicit = true;
        Root::of_file(file)
    };
    (1..).zip(text.lines()).filter(|(_, path)| !path.trim().is_empty()).map(root).collect()
}

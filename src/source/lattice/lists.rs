//! Puts the files that a list names among the inputs, after that list.

use super::content::Content;
use super::locate::Locator;
use crate::input::{Fault, Listing, Root};
use crate::source::Setting;
use crate::{Options, Result};

pub(in crate::source) fn arrange(
    mut listing: Listing,
    options: &Options,
    Setting { unpacker, scratch, loading, watch, .. }: Setting,
) -> Result<Listing> {
    listing.unpack(unpacker, scratch, loading)?;
    let locator = Locator::new(options, &[], watch)?;
    for root in std::mem::take(&mut listing.roots) {
        let mut named = Listing::default();
        if root.is_file() && Content::of(&root.files[0], options, &locator)? == Content::List {
            let (list, text) = (&root.files[0], root.files[0].text(options)?);
            for (line, path) in (1..).zip(text.lines()).filter(|(_, path)| !path.trim().is_empty())
            {
                let fail =
                    |cause, remedy| Fault::fatal(cause, remedy).error(&list.origin, Some(line));
                let file =
                    locator.find(path.trim_end_matches([' ', '\t']), list).ok_or_else(|| {
                        fail(locator.missing("TOC", path.trim()), "Mend the path, or give --root")
                    })?;
                if !file.is_packed()? && Content::of(&file, options, &locator)? == Content::List {
                    let cause = format!("{} is no TOC, but looks like a list itself", file.origin);
                    return Err(fail(cause, "Give each list as an input"));
                }
                named.roots.push(Root::of_file(&root.split, file)?);
            }
            named.unpack(unpacker, scratch, loading)?;
        }
        listing.roots.push(root);
        listing.roots.append(&mut named.roots);
        listing.passed_over.merge(named.passed_over);
    }
    Ok(listing)
}

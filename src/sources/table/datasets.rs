//! Checks that the shardc datasets among the inputs agree on what their ids mean.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::storage::dataset;
use crate::util::quote_excerpt;
use crate::vocab::Tables;

/// Fails if `tables` map an id to a different term than one of `datasets` does.
pub(super) fn check_terms(datasets: &[PathBuf], tables: &Tables) -> Result<()> {
    for folder in datasets {
        let dataset = dataset::open(folder)?;
        for name in dataset.table_names() {
            let (existing, Some(provided)) = (dataset.table(name)?, tables.get(name)) else {
                continue;
            };
            for (id, (term, _)) in existing.ids().zip(provided.iter()) {
                if existing.term(id)?.as_bytes() != term {
                    let message = format!(
                        "id {id} of its table {name} is {}, but {} in the --vocab or the first \
                         input. `compile table` never changes ids, so compile all datasets from \
                         text with the same --vocab",
                        quote_excerpt(existing.term(id)?),
                        quote_excerpt(term)
                    );
                    return Err(Error::input(folder.display(), message));
                }
            }
        }
    }
    Ok(())
}

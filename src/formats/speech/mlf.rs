//! Parses HTK's master label files (MLFs), which give each utterance a sequence of timed states.

use crate::input::RecordError;
use crate::util::quote_excerpt;

/// The first line of an MLF.
pub(crate) const HEADER: &str = "#!MLF!#";

/// The labels of one utterance.
pub(crate) struct Entry<'a> {
    /// The entry's name without its extension. It may start with `*/`, which stands for any folder.
    pub key: &'a str,

    /// The end time and the name of each state. Each starts where the previous one ends.
    pub states: Result<Vec<(u64, &'a str)>, RecordError>,
}

/// Calls `visit` with each entry. An error in the file's structure comes with its line.
pub(crate) fn parse<'a>(
    text: &'a str,
    mut visit: impl FnMut(Entry<'a>) -> Result<(), RecordError>,
) -> Result<(), (u64, RecordError)> {
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    // Concatenated files repeat the header.
    while let Some((line, name)) = lines.find(|(_, line)| *line != HEADER) {
        let Some(name) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else {
            let cause = format!("{} is not the quoted name of an entry", quote_excerpt(name));
            return Err((
                line,
                RecordError::fatal(cause, "Start each entry with a line such as \"*/utt1.lab\""),
            ));
        };
        let key = name.strip_suffix(".lab").or(name.strip_suffix(".rec")).unwrap_or(name);
        let mut states = Ok(Vec::new());
        loop {
            match lines.next().filter(|(_, line)| !line.starts_with('"')) {
                Some((_, ".")) => break,
                Some((number, text)) => {
                    states = states.and_then(|all| {
                        push_state(all, text).map_err(|e| e.with_location(format!("line {number}")))
                    })
                }
                None => {
                    let cause = format!(
                        "the entry {} does not end in a line with a full stop",
                        quote_excerpt(name)
                    );
                    return Err((
                        line,
                        RecordError::fatal(
                            cause,
                            "Add that line or, if the file is cut short, write it again",
                        ),
                    ));
                }
            }
        }
        visit(Entry { key, states }).map_err(|error| (line, error))?;
    }
    Ok(())
}

fn push_state<'a>(
    mut states: Vec<(u64, &'a str)>,
    line: &'a str,
) -> Result<Vec<(u64, &'a str)>, RecordError> {
    let mut fields = line.split_ascii_whitespace();
    let mut time = || fields.next()?.parse::<u64>().ok();
    let (Some(start), Some(end), Some(name)) = (time(), time(), fields.next()) else {
        let cause = format!("{} has no start, end and state", quote_excerpt(line));
        return Err(RecordError::malformed(
            cause,
            "Align the labels first, so that each has its times",
        ));
    };
    let due = states.last().map_or(0, |&(end, _)| end);
    if start != due || end < start {
        let cause =
            format!("a state runs from {start} to {end}, but the one before it ends at {due}");
        return Err(RecordError::malformed(cause, "Give every frame exactly one state"));
    }
    states.push((end, name));
    Ok(states)
}

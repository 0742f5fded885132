//! Merges the generated part of a dataset card into a card that the user may have edited.
//!
//! Works on bytes, so that text in any 8-bit encoding is preserved.

/// The keys of the front matter that shardc writes.
const GENERATED_KEYS: [&str; 2] = ["configs", "dataset_info"];
const BEGIN: &str =
    "<!-- shardc: each build rewrites the lines from here to the closing comment -->";
const END: &str = "<!-- shardc: end -->";
/// The prefixes of the lines that shardc writes outside its tables.
const GENERATED_LINES: [&str; 6] = [
    "Compiled by shardc ",
    "Each split is a folder of Parquet files. ",
    "Its rows are those of the view `",
    "It is compressed: `shardc compile table` ",
    BEGIN,
    END,
];
const GENERATED_TABLES: [&str; 3] =
    ["| split | rows | tokens | shards |", "| column | type | ids of |", "| table | rows |"];

/// Returns the card `old`, which may be empty, with its generated parts replaced by `keys` and
/// `section`.
pub(super) fn merge(old: &[u8], keys: &str, section: &str) -> Vec<u8> {
    let decoded = encoding_rs::Encoding::for_bom(old).map(|(encoding, _)| encoding.decode(old).0);
    let old = decoded.as_deref().map_or(old, str::as_bytes);
    let lines = Vec::from_iter(old.split_inclusive(|&byte| byte == b'\n'));
    let (front_matter, body) = split_front_matter(&lines);
    let (before, after) = marked_section(body).unwrap_or_else(|| unmarked_section(body));

    let mut card = Vec::new();
    let mut append = |lines: &[&[u8]]| {
        card.extend(lines.concat());
        card.extend(card.last().filter(|&&byte| byte != b'\n').map(|_| b'\n'));
    };
    append(&[b"---\n"]);
    append(&user_keys(front_matter));
    append(&[keys.as_bytes(), b"---\n"]);
    append(&before);
    append(&[format!("{BEGIN}\n{section}\n{END}\n").as_bytes()]);
    append(&after);
    card
}

fn line_equals(line: &[u8], text: &str) -> bool {
    line.trim_ascii_end() == text.as_bytes()
}

/// Returns the lines between the opening and the closing `---`, and the lines after them.
fn split_front_matter<'a, 'b>(lines: &'a [&'b [u8]]) -> (&'a [&'b [u8]], &'a [&'b [u8]]) {
    let first = lines.iter().take_while(|line| line_equals(line, "")).count();
    let has_opening = lines.get(first).is_some_and(|line| line_equals(line, "---"));
    let rest = lines.get(first + 1..).unwrap_or_default();
    match rest.iter().position(|line| line_equals(line, "---")).filter(|_| has_opening) {
        Some(end) => (&rest[..end], &rest[end + 1..]),
        None => (&[], lines),
    }
}

/// Returns the front matter without the generated keys and their values. Keeps comments.
fn user_keys<'a>(front_matter: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let mut is_generated = false;
    let is_kept = |line: &&[u8]| match line.first() {
        Some(b'#') => true,
        None | Some(b' ' | b'\t' | b'-' | b'\r' | b'\n') => !is_generated,
        Some(_) => {
            let key =
                String::from_utf8_lossy(line.split(|&byte| byte == b':').next().unwrap_or(line));
            is_generated = GENERATED_KEYS.contains(&key.trim_matches(['"', '\'', ' ']));
            !is_generated
        }
    };
    front_matter.iter().copied().filter(is_kept).collect()
}

type Lines<'a> = Vec<&'a [u8]>;

/// Returns the lines before and after the generated section, if it has both `BEGIN` and `END`.
fn marked_section<'a>(body: &[&'a [u8]]) -> Option<(Lines<'a>, Lines<'a>)> {
    let end = body.iter().position(|line| line_equals(line, END))?;
    let begin = body[..end].iter().rposition(|line| line_equals(line, BEGIN))?;
    Some((body[..begin].into(), body[end + 1..].into()))
}

/// Returns the user's lines before and after the start of the generated text, in a card without
/// `BEGIN` and `END`, as the first release wrote it. Generated lines are recognised by their text,
/// and the user's may be between them.
fn unmarked_section<'a>(body: &[&'a [u8]]) -> (Lines<'a>, Lines<'a>) {
    let mut before = Vec::new();
    let mut after = Vec::new();
    let mut has_begun = false;
    let mut is_in_table = false;
    let mut follows_generated = false;
    for &line in body {
        is_in_table = is_in_table && line.starts_with(b"|")
            || GENERATED_TABLES.iter().any(|head| line_equals(line, head));
        let kinds =
            ["text", "labels", "chat", "conllu", "lattice", "speech", "recordio", "table", "view"];
        let is_generated = is_in_table
            || kinds.iter().any(|kind| line_equals(line, &format!("# A {kind} dataset")))
            || GENERATED_LINES.iter().any(|start| line.starts_with(start.as_bytes()))
            || follows_generated && line_equals(line, "");
        has_begun |= is_generated;
        follows_generated = is_generated;
        if !is_generated {
            if has_begun { &mut after } else { &mut before }.push(line);
        }
    }
    after.splice(0..0, (!after.is_empty()).then_some(&b"\n"[..]));
    (before, after)
}

//! Rewrites a chat template so that it reports its loops and its `{% generation %}` blocks to a
//! [`Recorder`](super::recorder::Recorder). The template's output and line numbers stay the same.

use minijinja::Error;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

/// The variable that holds the recorder.
pub(super) const RECORDER: &str = "_shardc";
/// The filter that the text of each `{% generation %}` block goes through.
pub(super) const GENERATION: &str = "_shardc_generation";

pub(super) struct Instrumented {
    pub source: String,
    pub has_generation_tags: bool,
}

pub(super) fn instrument(source: &str, syntax: SyntaxConfig) -> Result<Instrumented, Error> {
    let tokens = tokenize(source, false, syntax).collect::<Result<Vec<_>, _>>()?;
    let mut rewritten = format!("{{% do {RECORDER}.start() +%}}");
    let mut copied = 0;
    let mut has_generation_tags = false;
    for block in tokens.split_inclusive(|(token, _)| matches!(token, Token::BlockEnd)) {
        let start = block.iter().rposition(|(token, _)| matches!(token, Token::BlockStart));
        let Some(words @ [(_, first), ..]) =
            start.and_then(|at| block[at + 1..].split_last()).map(|(_, words)| words)
        else {
            continue;
        };
        let start = first.start_offset as usize;
        let end = words[words.len() - 1].1.end_offset as usize;
        let tag = &source[start..end];
        // The new tags go inside the old one's delimiters, which control the white space around it.
        let call = |method: &str, argument: &str| format!("do {RECORDER}.{method}({argument})");
        let tags = match words {
            [(Token::Ident("for"), _), (Token::Ident(item), _), (Token::Ident("in"), _), ..] => {
                vec![call("enter_loop", ""), tag.into(), call("next_item", item)]
            }
            [(Token::Ident("for"), _), ..] => vec![call("enter_loop", ""), tag.into()],
            [(Token::Ident("endfor"), _)] => vec![tag.into(), call("leave_loop", "")],
            [(Token::Ident("set"), _), (Token::Ident(name), _), (Token::Assign, _), ..]
                if matches!(words.last(), Some((Token::BracketClose, _))) =>
            {
                vec![tag.into(), call("indexed", name)]
            }
            [(Token::Ident("generation"), _)] => {
                has_generation_tags = true;
                vec!["with".into(), format!("filter {GENERATION}({RECORDER})")]
            }
            [(Token::Ident("endgeneration"), _)] => vec!["endfilter".into(), "endwith".into()],
            _ => continue,
        };
        rewritten.extend([&source[copied..start], " ", &tags.join(" %}{% "), " "]);
        copied = end;
    }
    Ok(Instrumented { source: rewritten + &source[copied..], has_generation_tags })
}

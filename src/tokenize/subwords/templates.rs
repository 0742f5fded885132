//! Finds the special tokens that a tokenizer.json's post-processor puts around one text, and around
//! a pair of texts.

use serde_json::Value;
use shardc_reader::format::manifest::Template;

use super::file::steps;

/// The layout of a pair, such as `[CLS] first [SEP] second [SEP]`.
#[derive(Clone, Debug, Default)]
pub(crate) struct PairTemplate {
    /// The tokens before, between and after the texts, each as its id and its type id.
    pub markers: [Vec<(i32, i8)>; 3],
    /// The type id of each text.
    pub type_ids: [i8; 2],
}

impl PairTemplate {
    pub(super) fn ids(&self) -> impl Iterator<Item = i32> {
        self.markers.iter().flatten().map(|&(id, _)| id)
    }
}

/// Returns the ids that the post-processor puts before and after a single text.
pub(super) fn single(file: &Value) -> Result<Template, String> {
    let PairTemplate { markers, .. } = parse(file, 1)
        .ok_or_else(|| "its post_processor is not a template for a single text".to_owned())?;
    let [before, after, _] = markers.map(|side| side.into_iter().map(|(id, _)| id).collect());
    Ok(Template { before, after })
}

/// Returns `None` unless the post-processor has a template with the first text before the second.
pub(super) fn pair(file: &Value) -> Option<PairTemplate> {
    parse(file, 2)
}

/// Parses the template for so many `texts`: 1 or 2.
fn parse(file: &Value, texts: usize) -> Option<PairTemplate> {
    let steps = steps(&file["post_processor"], "processors");
    // A ByteLevel post-processor only trims offsets.
    let step = match Vec::from_iter(steps.into_iter().filter(|s| s["type"] != "ByteLevel"))[..] {
        [] => return Some(PairTemplate { type_ids: [0, 1], ..PairTemplate::default() }),
        [step] => step,
        _ => return None,
    };
    let id = |id: &Value| i32::try_from(id.as_u64()?).ok();
    let is_roberta = step["type"] == "RobertaProcessing";
    if is_roberta || step["type"] == "BertProcessing" {
        let (cls, sep) = (id(&step["cls"][1])?, id(&step["sep"][1])?);
        let second = i8::from(!is_roberta);
        let between = vec![(sep, 0); if is_roberta { texts } else { 1 }];
        let markers = [vec![(cls, 0)], between, vec![(sep, second)]];
        return Some(PairTemplate { markers, type_ids: [0, second] });
    }
    let mut template = PairTemplate::default();
    let mut seen = 0;
    for piece in step[if texts == 1 { "single" } else { "pair" }].as_array()? {
        // Version 1.0 of the format wraps each piece, and lists a token's ids elsewhere.
        let inner = piece.get("SpecialToken").or(piece.get("Sequence")).unwrap_or(piece);
        let type_id = inner["type_id"].as_u64().unwrap_or(0).try_into().ok()?;
        let ids = match piece["SpecialToken"]["id"].as_str() {
            Some(name) => Some(&step["special_tokens"][name]["ids"]),
            None => piece.get("ids"),
        };
        if let Some(ids) = ids {
            for marker in ids.as_array()? {
                template.markers[seen].push((id(marker)?, type_id));
            }
        } else if texts == 1 || inner.get("seq").unwrap_or(&inner["id"]) == ["A", "B"].get(seen)? {
            *template.type_ids.get_mut(seen)? = type_id;
            seen += 1;
        } else {
            return None;
        }
    }
    (seen == texts).then_some(template)
}

//! Tests `compile chat` and its views with a tokenizer of whole words. The Python tests compare real
//! templates with `transformers`.

use serde_json::{Value, json};
use shardc::reader::view::Packed;
use shardc::{Build, Kind, Loss, Options, Tokenizer};

use crate::support::{Folder, assert_error, batch_to_json, ids, tokenizer_json, view, whole_batch};

const WORDS: [&str; 9] = ["?", "<turn>", "<end>", "user", "assistant", "a", "b", "c", "d"];
const TEMPLATE: &str = "{% for m in messages %}<turn>{{ m.role }} {{ m.content }}{{ eos_token }}\
    {% endfor %}{% if add_generation_prompt %}<turn>assistant{% endif %}";
const CHAT: &str = "chat in.jsonl --tokenizer model";

/// Returns a record whose messages are from the user and the assistant in turn.
fn record(texts: &[&str]) -> Value {
    let messages = texts.iter().zip(["user", "assistant"].into_iter().cycle());
    json!({"messages": Value::from_iter(messages.map(|(text, role)| json!({"role": role, "content": text})))})
}

fn folder(records: &[Value]) -> Folder {
    let folder =
        Folder::with("in.jsonl", String::from_iter(records.iter().map(|r| format!("{r}\n"))));
    let mut tokenizer: Value = tokenizer_json(&WORDS).parse().unwrap();
    let special = |id: usize| {
        json!({"id": id, "content": WORDS[id], "special": true, "single_word": false,
               "lstrip": false, "rstrip": false, "normalized": false})
    };
    tokenizer["added_tokens"] = json!([special(1), special(2)]);
    folder.write("model/tokenizer.json", tokenizer.to_string());
    let config = json!({"eos_token": "<end>", "chat_template": TEMPLATE});
    folder.write("model/tokenizer_config.json", config.to_string());
    folder
}

#[test]
fn head_shows_what_is_trained_on() {
    let folder = folder(&[record(&["a", "b c", "<end>", "d"]), record(&["a", "b"])]);
    folder.build(CHAT);
    let first = "0\t<turn>│user│a│<end>│<turn>│assistant│⟦b│c│<end>⟧│\
                 <turn>│user│?│<end>│<turn>│assistant│⟦d│<end>⟧\n";
    assert_eq!(folder.ok("head out -n 1 --tokens").0, first);
    assert_eq!(
        folder.ok("head out --row 1 --tokens --view padded:side=left").0,
        "1\t<turn>│user│a│<end>│<turn>│assistant│⟦b│<end>⟧\n"
    );
    let options = Options::new().tokenizer(Tokenizer::File(folder.path("model"))).loss(Loss::Last);
    Build::new(Kind::Chat, folder.path("last"))
        .input(folder.path("in.jsonl"))
        .options(options)
        .run()
        .unwrap();
    assert_eq!(folder.ok("head last -n 1 --tokens").0, first.replacen(['⟦', '⟧'], "", 2));
}

#[test]
fn a_bad_record_is_an_error_with_its_line_or_is_counted() {
    let image = json!([{"role": "user", "content": [{"type": "image"}]}]);
    let cases = [
        (record(&["a"]), "no message has the role \"assistant\""),
        (record(&["a", " "]), "the answer is empty"),
        (record(&[]), "has no messages"),
        (record(&["a", "d"]), "rejects this record: No d here (line 2 of the template)"),
        (json!({"messages": "a"}), "is not valid JSON"),
        (json!({"messages": ["a"]}), "is not a list of objects"),
        (json!({"messages": [{"role": "user"}]}), "message 1: its content is missing"),
        (json!({"messages": image}), "reads only text"),
        (json!({"conversations": [{"from": "Ann", "value": "a"}]}), "no known speaker"),
        (
            json!({"messages": [{"role": "AI", "content": "a"}, {"role": "assistant", "content": "a"}]}),
            "the role \"AI\"",
        ),
        (json!({"prompt": "a", "completion": "b", "label": false}), "--keep label"),
        (json!({"prompt": "a"}), "\"completion\" is missing"),
        (json!({"text": "a"}), "it has \"text\""),
    ];
    let template =
        "\n{% if messages[-1].content == 'd' %}{{ raise_exception('No d here') }}{% endif %}";
    for (bad, says) in cases {
        let folder = folder(&[record(&["a", "b"]), bad, record(&["c", "c"])]);
        folder.write("strict", [template, TEMPLATE].concat());
        let call = format!("{CHAT} --template strict");
        folder.fails(1, &format!("compile {call} -o out"), &["in.jsonl: line 2: ", says]);
        let (dataset, _) = folder.build(&format!("{call} --on-error skip"));
        assert_eq!(folder.record_counts("train"), [3, 2, 0, 1]);
        assert_eq!(ids(&dataset, "train")[1], [1, 3, 7, 2, 1, 4, 7, 2]);
    }
}

#[test]
fn a_template_that_cannot_be_trusted_is_refused() {
    let forever = "{% for a in range(9999) %}{% for b in range(9999) %}";
    let doubling =
        "{% set n = namespace(s='x') %}{% for a in range(60) %}{% set n.s = n.s + n.s %}";
    let in_macro = TEMPLATE.replace("{% if", "{% endmacro %}{{ all() }}{% if");
    let cases = [
        ([forever, "{% endfor %}{% endfor %}"].concat(), "too many steps"),
        ([forever, "a long line of text{% endfor %}{% endfor %}"].concat(), "too much text"),
        ([doubling, "{% endfor %}"].concat(), "too much memory"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion limit"),
        ("{% if %}".into(), "is not valid"),
        ("{% include '/etc/passwd' %}".into(), "is not valid"),
        (["{{ strftime_now('%Y') }}", TEMPLATE].concat(), "--date"),
        (["{% macro all() %}", &in_macro].concat(), "cannot be found"),
        ("{{ messages|map(attribute='content')|join(' ') }}".into(), "cannot be found"),
        (TEMPLATE.replace("in messages", "in messages|reverse"), "cannot be found"),
        (
            "{% set x %}{% generation %}a{% endgeneration %}{% endset %}b {{ x }}".into(),
            "inside a macro or an assignment",
        ),
    ];
    let folder = folder(&[record(&["a", "b"])]);
    for (template, says) in cases {
        folder.write("template", template);
        folder.fails(1, &format!("compile {CHAT} --template template -o out"), &[says]);
    }
    folder.fails(2, "compile chat in.jsonl -o out", &["--tokenizer"]);
    folder.fails(2, &format!("compile {CHAT} --date today -o out"), &["2026-01-31"]);
    folder.fails(1, "compile text in.jsonl -o out", &["compile chat"]);
    folder.write("model/tokenizer_config.json", "{}");
    folder.fails(1, &format!("compile {CHAT} -o out"), &["no chat template", "--template"]);
}

#[test]
fn preferences_are_recognised_in_a_pipe() {
    let folder = folder(&[json!({"prompt": "a", "chosen": "b", "rejected": "c"})]);
    let piped = folder.sh("gzip -c in.jsonl | shardc compile chat - --tokenizer model -o out");
    assert!(piped.status.success(), "{piped:?}");
    // The answers have the same length in every row, and are still two sequences.
    assert_eq!(folder.head("out --view padded")[0]["rejected_mask"], json!(vec![1; 8]));
}

#[test]
fn a_changed_template_or_date_rebuilds_the_dataset() {
    let folder = folder(&[record(&["a", "b"])]);
    let first_id = |call: &str| ids(&folder.build(call).0, "train")[0][0];
    assert_eq!(first_id(CHAT), 1);
    assert!(folder.ok(&format!("compile {CHAT} -o out")).0.contains("up to date"));
    let dated = "{{ 'c' if strftime_now('%d %b %Y') == '03 Feb 2026' else 'd' }}";
    folder.write("model/chat_template.jinja", [dated, TEMPLATE].concat());
    assert_eq!(first_id(&format!("{CHAT} --date 2026-02-03")), 7);
    assert_eq!(first_id(&format!("{CHAT} --date 2026-02-04")), 8);
    folder.write("model/chat_template.jinja", ["a", TEMPLATE].concat());
    assert_eq!(first_id(&format!("{CHAT} --date 2026-02-04")), 5);
}

#[test]
fn a_long_chat_is_cut_and_one_without_loss_is_left_out() {
    let records = [&["a", "b"], &["a", "b c d b c d"], &["a a a a a a", "b"]];
    let folder = folder(&records.map(|texts| record(texts)));
    let (dataset, _) = folder.build(CHAT);
    let train = dataset.split("train").unwrap();
    let packed = train.view(Packed::new(10)).unwrap();
    assert_eq!((packed.len(), packed.cut().unwrap(), packed.left_out()), (2, 2, 1));
    let windows = batch_to_json(&whole_batch(&packed, 0, 0));
    assert_eq!(windows[0]["ids"], json!([1, 3, 5, 2, 1, 4, 6, 2, 0, 0]));
    assert_eq!(windows[1]["ids"], json!([1, 3, 5, 2, 1, 4, 6, 7, 8, 6]));
    assert_eq!(windows[1]["loss"], json!([0, 0, 0, 0, 0, 0, 1, 1, 1, 1]));
    assert_eq!(view(train, "packed:length=10,whole=false").len(), 34 / 10);
    assert_error(train.view(Packed::new(10).stride(2)), "cannot overlap");

    for (spec, examples) in [("padded:max_len=10", 3), ("packed:length=10", 2)] {
        let summary: Value =
            folder.ok(&format!("inspect out --json --view {spec}")).0.parse().unwrap();
        let stats = &summary["splits"]["train"]["view"];
        assert_eq!(
            [&stats["examples"], &stats["rows_cut"], &stats["rows_without_loss"]],
            [examples, 2, 1]
        );
    }
    let notes = folder.ok("export out --view packed:length=10 -o windows").1;
    assert!(notes.contains("cut to 10 ids") && notes.contains("nothing to train on"), "{notes}");
    assert_eq!(folder.head("windows")[1]["loss"], windows[1]["loss"]);
}

#[test]
fn preferences_with_one_prompt_are_held_out_together() {
    let words =
        |number: usize| [number % 4, number / 4 % 4, number / 16].map(|at| WORDS[5 + at]).join(" ");
    let records =
        (0..128).map(|n| json!({"q": words(n / 2), "good": words(n % 7), "bad": "d", "n": n}));
    let folder = folder(&Vec::from_iter(records));
    let (dataset, _) =
        folder.build(&format!("{CHAT} --field q,good,bad --keep n --holdout test=0.3"));
    let test = dataset.split("test").unwrap();
    let rows = batch_to_json(&whole_batch(&view(test, "padded"), 0, 0));
    assert!((10..60).contains(&rows.len()));
    for pair in rows.chunks(2) {
        let numbers = [0, 1].map(|at| pair[at]["n"].as_u64().unwrap());
        assert_eq!([numbers[0] % 2, numbers[1] - numbers[0]], [0, 1]);
        assert_eq!(pair[1]["ids"][8], 5 + numbers[1] % 7 % 4);
        assert_eq!(pair[1]["rejected_loss"], json!([0, 0, 0, 0, 0, 0, 0, 0, 1, 1]));
    }
    assert_error(test.view(Packed::new(64)), "Use the padded view");
}

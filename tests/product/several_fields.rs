//! Tests joined fields, targets and kept numbers. The Python tests compare pairs with `tokenizers`.

use serde_json::json;

use crate::support::{Folder, batch_to_json, decoded_rows, tokenizer_json, view, whole_batch};

const TABLE: &str = "title,body,\"de, short\",label,weight,stars,gap,mask\n\
                     a b,c,x y,pos,0.5,3,1,1\n\
                     ,d,z,neg,2,4,,0\n";

#[test]
fn counted_words_join_their_fields() {
    let folder = Folder::with("in.csv", TABLE);
    for fields in ["title,body", "1,2 --header"] {
        let (dataset, _) = folder.build(&format!("labels in.csv --field {fields}"));
        assert_eq!(decoded_rows(&dataset, "train"), ["a|b|c", "d"]);
    }
    let dataset = folder.build_in_shell("text in.csv --field 'de, short'");
    assert_eq!(decoded_rows(&dataset, "train"), ["x|y", "z"]);
    folder.fails(1, "compile text in.csv --field title,bdy -o out", &["no field \"bdy\""]);
    folder.write("tokenizer.json", tokenizer_json(&["?"]));
    let three = "compile text in.csv --field title,body,label --tokenizer tokenizer.json -o out";
    folder.fails(2, three, &["one text or a pair"]);
}

#[test]
fn a_target_shares_the_vocabulary_and_has_its_own_mask() {
    let folder = Folder::with(
        "in.jsonl",
        "{\"text\": \"a b\", \"de\": \"b c\"}\n{\"text\": \"b\", \"de\": \"c\"}\n",
    );
    let (dataset, _) = folder.build("text in.jsonl --target-field de");
    let rows = batch_to_json(&whole_batch(&view(&dataset.splits()[0], "padded:side=left"), 0, 0));
    // By falling count, the words are b, c and a. The padding is the last of four specials.
    assert_eq!([&rows[0]["ids"], &rows[0]["target"]], [&json!([2, 0]), &json!([0, 1])]);
    assert_eq!([&rows[1]["target"], &rows[1]["target_mask"]], [&json!([6, 1]), &json!([0, 1])]);
    folder.fails(
        1,
        "compile text in.jsonl --target-field fr -o out",
        &["line 1", "--target-field"],
    );
    folder.fails(
        2,
        "compile text in.jsonl --target-field de --keep target=de -o out",
        &["my_target"],
    );
}

#[test]
fn a_kept_number_that_every_record_has_is_in_batches() {
    let folder = Folder::with("in.csv", TABLE);
    let (dataset, _) =
        folder.build("labels in.csv --field body --keep title,weight,gap,stars,mask");
    let selected = dataset.splits()[0].select([1]).unwrap();
    let batch = whole_batch(&view(&selected, "padded"), 0, 0);
    let names = Vec::from_iter(batch.tensors().iter().map(|tensor| tensor.name()));
    assert_eq!(names, ["ids", "mask", "length", "label", "weight", "stars", "source_row", "index"]);
    assert_eq!(batch.values::<f64>("weight").unwrap(), [2.0]);
    assert_eq!(batch.values::<i64>("stars").unwrap(), [4]);
    assert_eq!(batch.values::<i64>("source_row").unwrap(), [1]);
    for spec in ["padded", "seq"] {
        folder.ok(&format!("export out --view {spec} -o {spec}"));
        let row = &folder.head(spec)[0];
        assert_eq!(json!([row["weight"], row["stars"], row["gap"]]), json!([0.5, 3, 1]));
    }
}

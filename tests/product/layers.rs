//! Checks that the compiler's imports go one way: from each module to those before it in `lib.rs`.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

#[test]
fn modules_import_only_from_lower_layers() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let layers =
        Vec::from_iter(lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')));
    assert!(layers.contains(&"storage") && layers.contains(&"pipeline"));

    let mut wrong = Vec::new();
    for entry in WalkDir::new(&src) {
        let path = entry.unwrap().into_path();
        let top = path.strip_prefix(&src).unwrap().iter().next().unwrap_or_default();
        let layer =
            layers.iter().position(|&name| Path::new(top).file_stem() == Some(name.as_ref()));
        let is_test = ["tests.rs", "toy.rs"].iter().any(|name| path.ends_with(name));
        let Some(layer) = layer.filter(|_| path.is_file() && !is_test) else { continue };
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("\nmod tests {").next().unwrap().lines();
        for line in code.filter(|line| !line.trim_start().starts_with("//")) {
            let mut imports = line.split("crate::").skip(1);
            let is_allowed = |import: &str| {
                let module = import.split(|c: char| !c.is_alphanumeric() && c != '_').next();
                layers[..=layer].contains(&module.unwrap())
            };
            if !imports.all(is_allowed) {
                wrong.push(format!("{}: {line}", path.display()));
            }
        }
    }
    assert!(wrong.is_empty(), "name a module of a lower layer in:\n{}", wrong.join("\n"));
}

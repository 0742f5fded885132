//! Any URL is refused without a panic, and no message shows its query. This crate builds shardc
//! without its network code, so no request is sent.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let cache = shardc::Cache::new(std::env::temp_dir().join("shardc-fuzz-cache"));
    let open = |url: String| cache.open(url).expect_err("there is no network").to_string();
    open(format!("s3://{text}"));
    if !text.contains(['?', 'Z']) {
        assert!(!open(format!("https://{text}?ZZZZZ")).contains("ZZZZZ"));
    }
});

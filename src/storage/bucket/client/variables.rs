//! Checks the settings that go into requests, since `object_store` panics on malformed ones.

use std::env;
use std::io::{self, ErrorKind};
use std::time::Duration;

use crate::storage::url::Url;

/// The variables whose values become part of a URL or a header. Each may start with `AWS_`,
/// `AZURE_`, `AZURE_STORAGE_` or `GOOGLE_`.
const WORDS: [&str; 15] = [
    "ACCESS_KEY_ID",
    "SECRET_ACCESS_KEY",
    "SESSION_TOKEN",
    "TOKEN",
    "BEARER_TOKEN",
    "REGION",
    "DEFAULT_REGION",
    "ACCOUNT",
    "ACCOUNT_NAME",
    "ACCOUNT_KEY",
    "ACCESS_KEY",
    "KEY",
    "SAS_TOKEN",
    "SAS_KEY",
    "CONNECTION_STRING",
];
const ENDPOINTS: [&str; 5] =
    ["ENDPOINT", "ENDPOINT_URL", "ENDPOINT_URL_S3", "SERVICE_ENDPOINT", "BASE_URL"];

fn is_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Returns how long a store may stay silent, if `SHARDC_TIMEOUT` has a valid number of seconds.
pub(super) fn timeout() -> Option<Duration> {
    let seconds = env::var("SHARDC_TIMEOUT").ok()?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero())
}

/// Fails if the bucket's name, or one of the `variables` of its cloud, is malformed. No message
/// quotes a value.
pub(super) fn check(url: &Url, variables: &[(String, String)]) -> io::Result<()> {
    let refuse = |cause| Err(io::Error::new(ErrorKind::NotConnected, cause));
    let prefixes: &[&str] = match url.scheme {
        "s3" | "s3a" => &["AWS_"],
        "gs" => &["GOOGLE_"],
        "az" => &["AZURE_STORAGE_", "AZURE_"],
        _ => &[],
    };
    if !url.is_web() && !is_name(&url.bucket) {
        return refuse("a bucket's name can have only letters, digits, dots, - and _".into());
    }
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        let rest = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default();
        let is_endpoint = ENDPOINTS.contains(&rest);
        let is_web_url = || {
            reqwest::Url::parse(value).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
                && value.contains("://")
        };
        let cause = if name == "SHARDC_TIMEOUT" && timeout().is_none() {
            "is not a positive number of seconds"
        } else if (is_endpoint || WORDS.contains(&rest))
            && !value.bytes().all(|byte| byte.is_ascii_graphic())
        {
            "has a space, a line break or a character that is not ASCII. A file of variables \
             with Windows line endings has that effect"
        } else if is_endpoint && !is_web_url() {
            "is not a URL that starts with https:// or http://"
        } else if (rest.ends_with("REGION") || ["ACCOUNT", "ACCOUNT_NAME"].contains(&rest))
            && !is_name(value)
        {
            "has characters other than letters, digits, dots, - and _"
        } else {
            continue;
        };
        return refuse(format!("the variable {name} {cause}. Correct its value"));
    }
    Ok(())
}

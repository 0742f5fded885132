//! Checks the settings that go into requests, since `object_store` panics on malformed ones.

use std::env;
use std::io::{self, ErrorKind};
use std::time::Duration;

use crate::storage::url::{Url, is_web};

/// What the value of a variable must be.
enum Form {
    /// A part of a host's name.
    Name,
    /// Text for a header.
    Secret,
    Endpoint,
}

/// Returns the form of a variable that goes into the requests for URLs with this `scheme`. Other
/// programs have variables with the same prefixes, such as `AZURE_REGION`, which are left alone.
fn form_of(scheme: &str, variable: &str) -> Option<Form> {
    Some(match (scheme, variable) {
        ("s3" | "s3a", "AWS_REGION" | "AWS_DEFAULT_REGION")
        | ("az", "AZURE_STORAGE_ACCOUNT" | "AZURE_STORAGE_ACCOUNT_NAME") => Form::Name,
        ("s3" | "s3a", "AWS_ACCESS_KEY_ID" | "AWS_SECRET_ACCESS_KEY")
        | ("s3" | "s3a", "AWS_SESSION_TOKEN" | "AWS_TOKEN")
        | ("gs", "GOOGLE_BEARER_TOKEN")
        | ("az", "AZURE_STORAGE_KEY" | "AZURE_STORAGE_ACCOUNT_KEY" | "AZURE_STORAGE_ACCESS_KEY")
        | ("az", "AZURE_STORAGE_SAS_TOKEN" | "AZURE_STORAGE_SAS_KEY" | "AZURE_STORAGE_TOKEN")
        | ("az", "AZURE_STORAGE_CONNECTION_STRING") => Form::Secret,
        ("s3" | "s3a", "AWS_ENDPOINT" | "AWS_ENDPOINT_URL" | "AWS_ENDPOINT_URL_S3")
        | ("gs", "GOOGLE_BASE_URL")
        | ("az", "AZURE_ENDPOINT" | "AZURE_STORAGE_ENDPOINT" | "AZURE_STORAGE_SERVICE_ENDPOINT") => {
            Form::Endpoint
        }
        _ => return None,
    })
}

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
    // Azure has containers such as `$web`.
    if !url.is_web() && !is_name(url.bucket.trim_start_matches('$')) {
        return refuse("a bucket's name can have only letters, digits, dots, - and _".into());
    }
    for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        let cause = match form_of(url.scheme, name) {
            None if name == "SHARDC_TIMEOUT" && timeout().is_none() => {
                "is not a positive number of seconds"
            }
            Some(_) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                "has a space, a line break or a character that is not ASCII. A file of variables \
                 with Windows line endings has that effect"
            }
            Some(Form::Endpoint)
                if !is_web(value.as_ref()) || reqwest::Url::parse(value).is_err() =>
            {
                "is not a URL that starts with https:// or http://"
            }
            Some(Form::Name) if !is_name(value) => {
                "has characters other than letters, digits, dots, - and _"
            }
            _ => continue,
        };
        return refuse(format!("the variable {name} {cause}. Correct its value"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_containers_and_the_variables_of_other_programs_pass() {
        let url = Url::parse("az://$web/data".as_ref()).unwrap();
        let with = |name: &str| check(&url, &[(name.into(), "East US".into())]);
        assert!(with("AZURE_REGION").is_ok() && with("AWS_REGION").is_ok());
        assert!(with("AZURE_STORAGE_ACCOUNT").is_err());
    }
}

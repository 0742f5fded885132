//! Sends a plain web request, for the Hugging Face Hub, whose answers are in headers.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use reqwest::redirect::Policy;

use super::retry::{Attempts, Failure};
use super::{runtime, spawn};
use crate::storage::bucket::Persistence;

pub(crate) struct WebResponse {
    pub status: u16,
    /// The headers, with their names in lowercase.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

/// Gets `url` and follows its redirects or, with `is_head`, gets only its own headers. The `token`
/// is not passed on to another host. A status of 400 to 499 is returned, and is no error.
pub(crate) fn web_request(
    url: &str,
    is_head: bool,
    token: Option<&str>,
    persistence: Persistence,
) -> io::Result<WebResponse> {
    runtime()?;
    let invalid =
        |cause: reqwest::Error| io::Error::new(ErrorKind::NotConnected, cause.without_url());
    let redirects = if is_head { Policy::none() } else { Policy::default() };
    let client = reqwest::Client::builder().redirect(redirects).build().map_err(invalid)?;
    let request = if is_head { client.head(url) } else { client.get(url) };
    let request = token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth);
    let request = request.header("accept-encoding", "identity").build().map_err(invalid)?;
    spawn(Ok(async move {
        let mut attempts = Attempts::with_remedy("", persistence);
        loop {
            let attempt = async {
                let request = request.try_clone().expect("the request has no body");
                let mut response = attempts.limit(client.execute(request)).await?;
                let status = response.status();
                if status.is_server_error() || status.as_u16() == 429 {
                    return Err(Failure::Status(status));
                }
                let headers = response.headers().iter();
                let headers =
                    headers.filter_map(|(k, v)| Some((k.to_string(), v.to_str().ok()?.into())));
                let (headers, mut body) = (headers.collect(), Vec::new());
                while let Some(chunk) = attempts.limit(response.chunk()).await? {
                    body.extend_from_slice(&chunk);
                }
                Ok(WebResponse { status: status.as_u16(), headers, body })
            };
            match attempt.await {
                Ok(response) => return Ok(response),
                Err(failure) => attempts.back_off(failure).await?,
            }
        }
    }))
    .wait()
}

//! Adds the header `Content-MD5` to uploads that TLS does not protect.
//!
//! Every upload is signed with its SHA-256, but some S3 servers, such as SeaweedFS, compare only
//! this header with the bytes that arrive.

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use md5::{Digest, Md5};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() == "PUT" && request.uri().scheme_str() == Some("http") {
            let (mut body, mut hasher) = (request.body().clone(), Md5::new());
            while let Some(frame) = body.frame().await {
                frame?.data_ref().inspect(|bytes| hasher.update(bytes));
            }
            let digest = BASE64_STANDARD.encode(hasher.finalize());
            let value = digest.try_into().expect("base64 is valid in a header");
            request.headers_mut().insert("content-md5", value);
        }
        self.0.execute(request).await
    }
}

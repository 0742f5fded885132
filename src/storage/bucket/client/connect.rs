//! Creates the client of a bucket from the environment's endpoint and credentials.
//!
//! Left to itself, `object_store` asks the cloud's metadata service whenever it finds no
//! credentials, even for another provider's endpoint. So this module decides: without credentials,
//! requests are anonymous, unless `SHARDC_INSTANCE_ROLE` asks for the machine's own.

use std::collections::HashMap;
use std::env;
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Aws};
use object_store::azure::{AzureConfigKey as Azure, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig, StaticCredentialProvider};

use super::{content_md5, variables};
use crate::storage::query::query_of;
use crate::storage::url::Url;
use crate::util::{PerProcess, lock};

/// The prefixes of the variables that configure a store. A change of one makes a new client.
const SETTINGS: [&str; 5] = ["AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_HOST", "SHARDC_"];

/// The options that leave time limits to [`super::retry`]. The library's limit is for a whole
/// request, however long its body.
const NO_TIMEOUT: (ClientConfigKey, &str) = (ClientConfigKey::Timeout, "1d");

pub(super) trait Bucket: ObjectStore + PaginatedListStore + MultipartStore {}
impl<T: ObjectStore + PaginatedListStore + MultipartStore> Bucket for T {}

pub(super) struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// `None` for a web server.
    bucket: Option<Arc<dyn Bucket>>,
    /// What to do if the store refuses a request.
    pub remedy: String,
    pub lacks_ranges: AtomicBool,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn wants_instance_role() -> bool {
    variable("SHARDC_INSTANCE_ROLE").is_some_and(|value| ["1", "true"].contains(&&value[..]))
}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// Returns the client's options for an `endpoint`, which may be plain HTTP if the user wrote it so.
fn client_options(endpoint: Option<String>) -> Vec<(ClientConfigKey, &'static str)> {
    let mut options = vec![NO_TIMEOUT];
    if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        options.push((ClientConfigKey::AllowHttp, "true"));
    }
    options
}

impl Store {
    pub fn of(url: &Url) -> io::Result<Arc<Self>> {
        type Key = (&'static str, String, Option<String>, Vec<(String, String)>);
        static STORES: PerProcess<Mutex<HashMap<Key, Arc<Store>>>> = PerProcess::new();
        let variables = env::vars_os().filter_map(|(name, value)| {
            let name =
                name.to_str().filter(|name| SETTINGS.iter().any(|at| name.starts_with(at)))?;
            Some((name.into(), value.into_string().ok()?))
        });
        let key = (url.scheme, url.bucket.clone(), query_of(url), variables.collect());
        let mut stores = lock(STORES.get());
        if let Some(store) = stores.get(&key) {
            return Ok(store.clone());
        }
        variables::check(url, &key.3)?;
        let store = match url.scheme {
            "s3" | "s3a" => Self::amazon(&url.bucket),
            "gs" => Self::google(&url.bucket),
            "az" => Self::azure(&url.bucket),
            _ => Self::web(url),
        };
        let store = store.map_err(|error| {
            let cause = match error.to_string() {
                text if text.contains("Missing SecretAccessKey") => {
                    "AWS_SECRET_ACCESS_KEY is not set".into()
                }
                text if text.contains("Missing AccessKeyId") => {
                    "AWS_ACCESS_KEY_ID is not set".into()
                }
                text => format!("the settings in the environment are invalid: {text}"),
            };
            io::Error::new(ErrorKind::NotConnected, cause)
        })?;
        Ok(stores.entry(key).or_insert(store.into()).clone())
    }

    pub fn bucket(&self) -> io::Result<&dyn Bucket> {
        let cause = "a web server's folders can be neither listed nor written. Name each file, or \
             use an s3://, gs:// or az:// URL";
        self.bucket.as_deref().ok_or_else(|| io::Error::new(ErrorKind::NotSeekable, cause))
    }

    /// `variables` names the usual credentials of the bucket's cloud.
    fn new(bucket: impl Bucket, is_anonymous: bool, variables: &str) -> Self {
        let remedy = if is_anonymous {
            format!(
                "No credentials were found. Set {variables}, or set SHARDC_INSTANCE_ROLE=1 to use \
                 the role of this machine"
            )
        } else {
            format!("Check the credentials ({variables}) and their permissions")
        };
        let bucket = Arc::new(bucket);
        Self { objects: bucket.clone(), bucket: Some(bucket), remedy, lacks_ranges: false.into() }
    }

    fn amazon(bucket: &str) -> object_store::Result<Self> {
        let mut builder = AmazonS3Builder::from_env()
            .with_http_connector(content_md5::Connector)
            .with_bucket_name(bucket)
            .with_retry(no_retries());
        let get = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
        let has = |keys: &[Aws]| keys.iter().all(|&key| get(key).is_some());
        let is_anonymous = !(has(&[Aws::AccessKeyId])
            || has(&[Aws::SecretAccessKey])
            || has(&[Aws::WebIdentityTokenFile, Aws::RoleArn])
            || has(&[Aws::ContainerCredentialsRelativeUri])
            || has(&[Aws::ContainerCredentialsFullUri, Aws::ContainerAuthorizationTokenFile])
            || wants_instance_role());
        for (key, value) in client_options(get(Aws::S3Endpoint).or(get(Aws::Endpoint))) {
            builder = builder.with_config(Aws::Client(key), value);
        }
        if is_anonymous {
            builder =
                builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true);
        }
        Ok(Self::new(builder.build()?, is_anonymous, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))
    }

    fn google(bucket: &str) -> object_store::Result<Self> {
        let mut builder =
            GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(no_retries());
        if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
            let scheme = if host.contains("://") { "" } else { "http://" };
            builder = builder.with_config(Google::BaseUrl, format!("{scheme}{host}"));
        }
        let login = ".config/gcloud/application_default_credentials.json";
        let keys = [
            Google::ServiceAccount,
            Google::ServiceAccountKey,
            Google::ApplicationCredentials,
            Google::BearerToken,
        ];
        let is_anonymous = !(keys.iter().any(|key| builder.get_config_value(key).is_some())
            || env::var_os("HOME")
                .is_some_and(|home| std::path::Path::new(&home).join(login).exists())
            || wants_instance_role());
        for (key, value) in client_options(builder.get_config_value(&Google::BaseUrl)) {
            builder = builder.with_config(Google::Client(key), value);
        }
        if is_anonymous {
            let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
        }
        Ok(Self::new(builder.build()?, is_anonymous, "GOOGLE_APPLICATION_CREDENTIALS"))
    }

    fn azure(container: &str) -> object_store::Result<Self> {
        let mut builder = MicrosoftAzureBuilder::from_env()
            .with_container_name(container)
            .with_retry(no_retries());
        // These are the variables of Azure's own command, which the library does not read.
        let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
        for (key, name, in_connection) in [
            (Azure::AccountName, "AZURE_STORAGE_ACCOUNT", "AccountName="),
            (Azure::AccessKey, "AZURE_STORAGE_KEY", "AccountKey="),
            (Azure::SasKey, "AZURE_STORAGE_SAS_TOKEN", "SharedAccessSignature="),
            (Azure::Endpoint, "AZURE_STORAGE_SERVICE_ENDPOINT", "BlobEndpoint="),
        ] {
            let listed = connection.split(';').find_map(|pair| pair.strip_prefix(in_connection));
            if let Some(value) = listed.map(String::from).or_else(|| variable(name)) {
                builder = builder.with_config(key, value);
            }
        }
        let has = |keys: &[Azure]| keys.iter().all(|key| builder.get_config_value(key).is_some());
        let kinds = [
            ("bearer_token", has(&[Azure::Token])),
            ("access_key", has(&[Azure::AccessKey])),
            (
                "workload_identity",
                has(&[Azure::ClientId, Azure::AuthorityId, Azure::FederatedTokenFile]),
            ),
            ("client_secret", has(&[Azure::ClientId, Azure::AuthorityId, Azure::ClientSecret])),
            ("sas_token", has(&[Azure::SasKey])),
            ("azure_cli", variable("AZURE_USE_AZURE_CLI").is_some_and(|value| value == "true")),
            ("managed_identity", wants_instance_role()),
        ];
        let kind = kinds.into_iter().find_map(|(kind, is_given)| is_given.then_some(kind));
        for (key, value) in client_options(builder.get_config_value(&Azure::Endpoint)) {
            builder = builder.with_config(Azure::Client(key), value);
        }
        if kind.is_none() {
            builder = builder.with_bearer_token_authorization("").with_skip_signature(true);
        }
        let builder = builder.with_config(Azure::CredentialType, kind.unwrap_or("bearer_token"));
        Ok(Self::new(
            builder.build()?,
            kind.is_none(),
            "AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY",
        ))
    }

    fn web(url: &Url) -> object_store::Result<Self> {
        let origin = format!("{}://{}", url.scheme, url.bucket);
        // The query is added only once the rest is known to parse, or the error would quote it.
        let builder = |url: String| {
            let builder = HttpBuilder::new().with_url(url).with_retry(no_retries());
            let options = client_options(Some(origin.clone())).into_iter();
            options.fold(builder, |builder, (key, value)| builder.with_config(key, value)).build()
        };
        let mut objects = builder(origin.clone())?;
        if let Some(query) = query_of(url) {
            objects = builder(format!("{origin}?{query}"))?;
        }
        let remedy = "If the URL is signed, check that its signature has not expired. Only the \
             process that was given a signature has it: a pickle and a Spark task do not";
        Ok(Self {
            objects: Arc::new(objects),
            bucket: None,
            remedy: remedy.into(),
            lacks_ranges: false.into(),
        })
    }
}

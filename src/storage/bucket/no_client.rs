//! Takes the place of `client` in a build without the feature `buckets`. Every request fails.

use std::collections::HashMap;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;

use bytes::Bytes;

use super::{Depth, Listed, Object, Persistence};
use crate::storage::url::Url;

pub(crate) struct Pending<T>(PhantomData<T>);

fn refuse<T>() -> io::Result<T> {
    let cause = "this program was built without shardc's feature `buckets`, so it cannot use URLs";
    Err(io::Error::new(io::ErrorKind::NotConnected, cause))
}

impl<T> Pending<T> {
    pub fn wait(self) -> io::Result<T> {
        refuse()
    }
}

pub(crate) fn head(_: &Url) -> Pending<Object> {
    Pending(PhantomData)
}

pub(crate) fn get(_: &Url, _: Option<Range<u64>>, _: Persistence) -> Pending<(Vec<u8>, Object)> {
    Pending(PhantomData)
}

pub(crate) fn list(_: &Url, _: Depth) -> Pending<Listed> {
    Pending(PhantomData)
}

pub(crate) fn put(_: &Url, _: Bytes, _: bool) -> Pending<()> {
    Pending(PhantomData)
}

pub(crate) fn delete(_: &Url) -> Pending<()> {
    Pending(PhantomData)
}

pub(crate) enum Multipart {}
pub(crate) enum UploadedPart {}

impl Multipart {
    pub fn start(_: &Url) -> io::Result<Self> {
        refuse()
    }

    pub fn put_part(&self, _: usize, _: Bytes) -> Pending<UploadedPart> {
        match *self {}
    }

    pub fn complete(&self, _: Vec<UploadedPart>) -> Pending<()> {
        match *self {}
    }

    pub fn abort(&self) -> Pending<()> {
        match *self {}
    }
}

pub(crate) struct WebResponse {
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub(crate) fn web_request(
    _: &str,
    _: bool,
    _: Option<&str>,
    _: Persistence,
) -> io::Result<WebResponse> {
    refuse()
}

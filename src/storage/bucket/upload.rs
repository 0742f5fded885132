//! Writes an object as a stream. It appears whole, when it is finished, or not at all.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;

use super::client::{self, Multipart, Pending, UploadedPart};
use crate::storage::url::Url;

/// S3 takes at most 10,000 parts, so their size doubles after this many.
const PARTS_OF_ONE_SIZE: usize = 1000;
const PARTS_AT_ONCE: usize = 4;

pub(crate) struct Upload {
    url: Url,
    buffer: Vec<u8>,
    size: u64,
    /// Whether a part was lost. The rest must then never become an object.
    has_failed: bool,
    /// `None` until there is more than one part, and after the end.
    multipart: Option<Multipart>,
    sending: VecDeque<Pending<UploadedPart>>,
    sent: Vec<UploadedPart>,
}

impl Upload {
    pub fn create(path: &Path) -> io::Result<Self> {
        let url = Url::parse(path)?;
        Ok(Self {
            url,
            buffer: Vec::new(),
            size: 0,
            has_failed: false,
            multipart: None,
            sending: VecDeque::new(),
            sent: Vec::new(),
        })
    }

    fn part_number(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn part_bytes(&self) -> usize {
        (super::PART_BYTES as usize) << (self.part_number() / PARTS_OF_ONE_SIZE)
    }

    fn send_part(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(io::Error::new(
                io::ErrorKind::BrokenPipe,
                "an earlier part was not uploaded",
            ));
        }
        self.wait_until(PARTS_AT_ONCE - 1)?;
        let number = self.part_number();
        let multipart = match &self.multipart {
            Some(multipart) => multipart,
            None => self.multipart.insert(Multipart::start(&self.url)?),
        };
        self.sending.push_back(multipart.put_part(number, std::mem::take(&mut self.buffer).into()));
        self.has_failed = false;
        Ok(())
    }

    /// Waits until at most `parts` are under way.
    fn wait_until(&mut self, parts: usize) -> io::Result<()> {
        let excess = self.sending.len().saturating_sub(parts);
        self.sending
            .drain(..excess)
            .try_for_each(|part| part.wait().map(|part| self.sent.push(part)))
    }

    pub fn finish(&mut self) -> io::Result<()> {
        if self.multipart.is_none() && !self.has_failed {
            return client::put(&self.url, std::mem::take(&mut self.buffer).into(), true).wait();
        }
        self.send_part()?;
        self.wait_until(0)?;
        let parts = std::mem::take(&mut self.sent);
        let multipart = self.multipart.as_ref().expect("a part has been sent");
        multipart.complete(parts).wait().or_else(|error| {
            // If the answer to an earlier attempt was lost, the upload is over and the object there.
            let is_gone = error.kind() == io::ErrorKind::NotFound;
            let is_there =
                || client::head(&self.url).wait().is_ok_and(|found| found.size == self.size);
            if is_gone && is_there() { Ok(()) } else { Err(error) }
        })?;
        self.multipart = None;
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == self.part_bytes() && !bytes.is_empty() {
            self.send_part()?;
            self.buffer.reserve_exact(self.part_bytes());
        }
        let count = bytes.len().min(self.part_bytes() - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    /// Gives up an unfinished upload, whose parts the store would otherwise keep and charge for.
    fn drop(&mut self) {
        self.sending.clear();
        _ = self.multipart.take().map(|multipart| multipart.abort().wait());
    }
}

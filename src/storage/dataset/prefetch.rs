//! Runs downloads in the background, a few at a time and in the order in which they were asked for.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::util::{PerProcess, lock};

const THREADS: usize = 4;

type Download = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Download>,
    threads: usize,
}

static QUEUE: PerProcess<Mutex<Queue>> = PerProcess::new();

pub(super) fn enqueue(download: impl FnOnce() + Send + 'static) {
    let mut queue = lock(QUEUE.get());
    queue.waiting.push_back(Box::new(download));
    if queue.threads < THREADS {
        let thread = std::thread::Builder::new().name("shardc-fetch".into());
        queue.threads += usize::from(thread.spawn(work).is_ok());
    }
}

fn work() {
    let next = || {
        let mut queue = lock(QUEUE.get());
        let download = queue.waiting.pop_front();
        queue.threads -= usize::from(download.is_none());
        download
    };
    std::iter::from_fn(next).for_each(|download| download());
}

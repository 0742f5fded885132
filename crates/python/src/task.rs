//! Runs calls that may take long. Each runs on its own thread, while the calling thread releases
//! the GIL, shows progress and checks for Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::screen::Screen;

const TICK: Duration = Duration::from_millis(50);
/// How long a call must run before its progress bar appears.
const PROGRESS_DELAY: Duration = Duration::from_millis(250);
/// The number of rows or examples that justifies a worker thread, and that a worker processes
/// between two calls of [`TaskHandle::advance`].
pub const WORK_CHUNK: usize = 1 << 16;

#[must_use]
pub struct Task {
    bar: ProgressBar,
    is_quiet: bool,
    grace_period: Duration,
}

/// The worker thread's handle on a task, for reporting progress and noticing cancellation.
#[derive(Clone)]
pub struct TaskHandle {
    pub bar: ProgressBar,
    is_stopped: Arc<AtomicBool>,
}

impl TaskHandle {
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Adds `steps` to the progress bar. Fails if the task was cancelled.
    pub fn advance(&self, steps: usize) -> shardc::Result<()> {
        self.bar.inc(steps as u64);
        if self.is_stopped() { Err(shardc::Error::Stopped) } else { Ok(()) }
    }
}

type MainThreadCall = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

/// Sends calls to the thread that Python called, which has the user's thread-local settings.
pub struct MainThread(Sender<MainThreadCall>);

impl MainThread {
    /// Runs a closure on the main thread and waits for its result. If the closure raises, the task
    /// raises the same exception, and this returns `Stopped`.
    pub fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
    ) -> shardc::Result<T> {
        let (reply, answer) = mpsc::channel();
        _ = self.0.send(Box::new(move |py| call(py).map(|result| _ = reply.send(result))));
        answer.recv().map_err(|_| shardc::Error::Stopped)
    }
}

impl Task {
    /// Creates a task with a label such as "indexing". Without a number of `steps`, it shows the
    /// elapsed time instead of a bar.
    pub fn new(label: &'static str, steps: Option<usize>) -> Self {
        let template = match steps {
            Some(_) => "{msg:9} [{wide_bar}] {human_pos}/{human_len}, {eta} left",
            None => "{msg:9} {elapsed}",
        };
        let style = ProgressStyle::with_template(template).expect("it is well formed");
        let bar = ProgressBar::hidden().with_style(style.progress_chars("=> ")).with_message(label);
        steps.inspect(|&steps| bar.set_length(steps as u64));
        Self { bar, is_quiet: false, grace_period: Duration::ZERO }
    }

    pub fn quiet(self, is_quiet: bool) -> Self {
        Self { is_quiet, ..self }
    }

    /// Sets how long to wait after Ctrl-C for the worker to clean up. A second Ctrl-C ends the
    /// wait. A worker that is still running then finishes in the background.
    pub fn grace_period(self, grace_period: Duration) -> Self {
        Self { grace_period, ..self }
    }

    pub fn run<T: Send + 'static>(
        self,
        py: Python,
        work: impl FnOnce(TaskHandle) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_with_main_thread(py, |handle, _| work(handle))
    }

    /// Runs `work` like [`Self::run`], and also lets it make calls on the main thread.
    pub fn run_with_main_thread<T: Send + 'static>(
        self,
        py: Python,
        work: impl FnOnce(TaskHandle, &MainThread) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let handle = TaskHandle { bar: self.bar.clone(), is_stopped: Arc::default() };
        // The channel closes when the work ends, even by a panic.
        let (main_thread, mut calls) = mpsc::channel();
        let worker_handle = handle.clone();
        let work = move || work(worker_handle, &MainThread(main_thread));
        let worker = thread::Builder::new().name("shardc".into()).spawn(work);
        let worker = worker.map_err(PyErr::from)?;

        let mut screen = None;
        let waited = wait(py, &mut calls, Duration::MAX, |call, elapsed| {
            call.map_or(Ok(()), |call| call(py))?;
            if self.is_quiet || elapsed < PROGRESS_DELAY {
                return Ok(());
            }
            let find = || Screen::detect(py).inspect(|new| self.bar.set_draw_target(new.target()));
            let Some(screen) = screen.get_or_insert_with(find) else { return Ok(()) };
            self.bar.tick();
            screen.refresh()
        });
        if waited.is_err() {
            handle.is_stopped.store(true, Relaxed);
            _ = wait(py, &mut calls, self.grace_period, |_, _| Ok(()));
        }
        waited.and(screen.flatten().map_or(Ok(()), |screen| screen.clear()))?;
        py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Applies `work` to each of `items`, whose total `size` is in bytes or ids.
    pub fn map<T: Send + 'static, U: Send + 'static>(
        label: &'static str,
        py: Python,
        items: Vec<T>,
        size: usize,
        work: impl Fn(T) -> Result<U> + Send + 'static,
    ) -> Result<Vec<U>> {
        if size < WORK_CHUNK {
            return py.detach(move || items.into_iter().map(work).collect());
        }
        Self::new(label, Some(items.len())).run(py, move |handle| {
            items
                .into_iter()
                .map(|item| {
                    handle.advance(1)?;
                    work(item)
                })
                .collect()
        })
    }

    /// Runs `work` on the calling thread if `is_short`, and otherwise as a task.
    pub fn run_inline_if<T: Send + 'static>(
        is_short: bool,
        label: &'static str,
        py: Python,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if is_short { py.detach(work) } else { Self::new(label, None).run(py, |_| work()) }
    }
}

/// Waits until the channel closes or `limit` has elapsed. Fails with any exception that a signal
/// handler or `on_tick` raises.
fn wait(
    py: Python,
    calls: &mut Receiver<MainThreadCall>,
    limit: Duration,
    mut on_tick: impl FnMut(Option<MainThreadCall>, Duration) -> PyResult<()>,
) -> PyResult<()> {
    let started = Instant::now();
    while started.elapsed() < limit {
        let calls = &mut *calls;
        let call = match py.detach(move || calls.recv_timeout(TICK)) {
            Err(RecvTimeoutError::Disconnected) => break,
            call => call.ok(),
        };
        py.check_signals()?;
        on_tick(call, started.elapsed())?;
    }
    Ok(())
}

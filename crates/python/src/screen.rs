//! Draws a progress bar on `sys.stderr`, if that is a terminal or a notebook cell.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressDrawTarget, TermLike};
use pyo3::prelude::*;

/// An in-memory terminal that the bar draws on, from any thread. Only the thread that Python called
/// copies its text to `sys.stderr`.
#[derive(Clone, Debug)]
struct Canvas {
    width: u16,
    lines: Arc<Mutex<Lines>>,
}

#[derive(Debug, Default)]
struct Lines {
    pending: String,
    flushed: String,
}

impl Canvas {
    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The bar has only one line, so cursor movements are ignored.
impl TermLike for Canvas {
    fn width(&self) -> u16 {
        self.width
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.lines().pending.push_str(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        let mut lines = self.lines();
        lines.flushed = std::mem::take(&mut lines.pending);
        Ok(())
    }
}

pub struct Screen<'py> {
    stream: Bound<'py, PyAny>,
    canvas: Canvas,
}

impl<'py> Screen<'py> {
    /// Returns `None` unless `sys.stderr` is a terminal or a notebook cell.
    pub fn detect(py: Python<'py>) -> Option<Self> {
        let stream = py.import("sys").and_then(|sys| sys.getattr("stderr")).ok()?;
        let is_cell = stream.get_type().module().ok()?.to_cow().ok()?.starts_with("ipykernel");
        if !is_cell && !stream.call_method0("isatty").ok()?.is_truthy().ok()? {
            return None;
        }
        let columns = || -> PyResult<u16> {
            let descriptor = stream.call_method0("fileno")?;
            py.import("os")?
                .call_method1("get_terminal_size", (descriptor,))?
                .get_item(0)?
                .extract()
        };
        // Leave the last column free, so that no terminal wraps the line.
        let width = columns().ok().filter(|&columns| columns > 1).unwrap_or(80) - 1;
        Some(Self { stream, canvas: Canvas { width, lines: Arc::default() } })
    }

    pub fn target(&self) -> ProgressDrawTarget {
        ProgressDrawTarget::term_like_with_hz(Box::new(self.canvas.clone()), 10)
    }

    /// Shows what the bar drew last.
    pub fn refresh(&self) -> PyResult<()> {
        let line =
            self.canvas.lines().flushed.chars().take(self.canvas.width.into()).collect::<String>();
        self.write(&format!("\r{line}"))
    }

    pub fn clear(&self) -> PyResult<()> {
        self.write(&format!("\r{:1$}\r", "", self.canvas.width.into()))
    }

    /// Writes to the stream and ignores its errors. Only exceptions such as `KeyboardInterrupt`,
    /// which are not an `Exception`, are passed on.
    fn write(&self, text: &str) -> PyResult<()> {
        match self
            .stream
            .call_method1("write", (text,))
            .and_then(|_| self.stream.call_method0("flush"))
        {
            Err(error)
                if !error.is_instance_of::<pyo3::exceptions::PyException>(self.stream.py()) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

//! The callbacks for progress and cancellation, which every builder takes.

use crate::error::Result;
use crate::progress::Progress;

/// A builder that writes an output, for callers that treat all of them alike.
pub trait Runnable: Send + 'static {
    /// What a run returns.
    type Report: Send + 'static;

    /// Runs with the callbacks of `on_progress` and `stop_if`.
    fn run_with_callbacks(
        self,
        report: impl Fn(Progress) + Send + Sync + 'static,
        wants_stop: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Self::Report>;
}

/// Adds `on_progress` and `stop_if` to a builder with a field `callbacks` and a method `run`.
macro_rules! impl_callbacks {
    ($builder:ty => $report:ty) => {
        impl $builder {
            /// Calls `report` as the work advances. The calls are frequent, and may come from several
            /// threads.
            pub fn on_progress(
                mut self,
                report: impl Fn($crate::progress::Progress) + Send + Sync + 'static,
            ) -> Self {
                self.callbacks.on_progress = Box::new(report);
                self
            }

            /// Polls `wants_stop` between blocks of work. Once it returns true, the run ends with
            /// [`Error::Stopped`](crate::Error::Stopped).
            pub fn stop_if(
                mut self,
                wants_stop: impl Fn() -> bool + Send + Sync + 'static,
            ) -> Self {
                self.callbacks.wants_stop = Box::new(wants_stop);
                self
            }
        }

        impl $crate::api::Runnable for $builder {
            type Report = $report;

            fn run_with_callbacks(
                self,
                report: impl Fn($crate::progress::Progress) + Send + Sync + 'static,
                wants_stop: impl Fn() -> bool + Send + Sync + 'static,
            ) -> $crate::error::Result<$report> {
                self.on_progress(report).stop_if(wants_stop).run()
            }
        }
    };
}
pub(super) use impl_callbacks;

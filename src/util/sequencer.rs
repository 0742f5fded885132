//! Runs numbered tasks in parallel, while letting them pass chosen points in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Barrier, Condvar, Mutex, PoisonError};

use super::memory::lock;
use crate::error::Result;

/// Calls `work` for `0..tasks` on all threads, starting the tasks in order. Each thread has its own
/// reusable `B`, and stops when `work` returns false.
///
/// If `work` fails or panics, `abandon` is called, and must release the threads that wait for its
/// turn.
pub(crate) fn for_each_in_order<B: Default>(
    threads: &rayon::ThreadPool,
    tasks: usize,
    abandon: impl Fn() + Sync,
    work: impl Fn(usize, &mut B) -> Result<bool> + Sync,
) -> Result<()> {
    struct OnDrop<'a>(Option<&'a dyn Fn()>);

    impl Drop for OnDrop<'_> {
        fn drop(&mut self) {
            self.0.inspect(|call| call());
        }
    }

    let next = AtomicUsize::new(0);
    let stop = || {
        next.store(tasks, Ordering::Relaxed);
        abandon();
    };
    // No thread starts before all have. Otherwise a thread could pick up this work while helping
    // with another's long row, and deadlock waiting for a turn that it is itself blocking.
    let started = Barrier::new(threads.current_num_threads());
    let results = threads.broadcast(|_| {
        started.wait();
        let mut guard = OnDrop(Some(&stop));
        let mut buffers = B::default();
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for number in numbers.take_while(|&number| number < tasks) {
            if !work(number, &mut buffers)? {
                break;
            }
        }
        guard.0 = None;
        Ok(())
    });
    results.into_iter().collect()
}

/// Calls `work` for `0..tasks` on all threads, and returns the results in any order.
pub(crate) fn map_unordered<T: Send>(
    threads: &rayon::ThreadPool,
    tasks: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = Mutex::new(Vec::new());
    let run = |number, (): &mut ()| {
        let result = work(number)?;
        lock(&results).push(result);
        Ok(true)
    };
    for_each_in_order(threads, tasks, || (), run)?;
    Ok(std::mem::take(&mut lock(&results)))
}

/// Returns the items of all `sequences`, each sequence in its order. `at_once` sequences take turns,
/// and the next one starts when one ends.
pub(crate) fn interleave<I: Iterator>(
    mut sequences: impl Iterator<Item = I>,
    at_once: usize,
) -> Vec<I::Item> {
    let mut open = VecDeque::from_iter(sequences.by_ref().take(at_once));
    let mut items = Vec::new();
    while let Some(mut sequence) = open.pop_front() {
        match sequence.next() {
            Some(item) => {
                items.push(item);
                open.push_back(sequence);
            }
            None => open.extend(sequences.next()),
        }
    }
    items
}

/// A mutex that numbered turns acquire in order: 0, 1, 2 and so on.
#[derive(Debug)]
pub(crate) struct Sequencer<T> {
    /// The next turn, and the guarded value.
    state: Mutex<(usize, T)>,
    changed: Condvar,
    abandoned: AtomicBool,
}

impl<T> Sequencer<T> {
    pub fn new(value: T) -> Self {
        Self {
            state: Mutex::new((0, value)),
            changed: Condvar::new(),
            abandoned: AtomicBool::new(false),
        }
    }

    /// Waits for all earlier turns, then runs `work`. Returns `None` if they were abandoned.
    pub fn run_in_turn<R>(&self, turn: usize, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let must_wait =
            |state: &mut (usize, T)| state.0 != turn && !self.abandoned.load(Ordering::Relaxed);
        let state = self.changed.wait_while(lock(&self.state), must_wait);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        if state.0 != turn {
            return None;
        }
        let result = work(&mut state.1);
        state.0 += 1;
        self.changed.notify_all();
        Some(result)
    }

    pub fn into_inner(self) -> T {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }

    /// Releases all current and future waiters.
    pub fn abandon(&self) {
        // Under the lock, so that no thread is between its check and its wait.
        let _state = lock(&self.state);
        self.abandoned.store(true, Ordering::Relaxed);
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_take_turns() {
        let sequences = || [0..3, 10..11, 20..20, 30..32].into_iter();
        assert_eq!(interleave(sequences(), 1), [0, 1, 2, 10, 30, 31]);
        assert_eq!(interleave(sequences(), 2), [0, 10, 1, 2, 30, 31]);
    }

    #[test]
    fn turns_are_taken_in_order_and_a_gap_is_not_waited_for_once_abandoned() {
        let turns = &Sequencer::new(Vec::new());
        std::thread::scope(|scope| {
            let take =
                |turn| scope.spawn(move || turns.run_in_turn(turn, |taken| taken.push(turn)));
            let [stranded, rest @ ..] = [4, 2, 1, 0].map(take);
            rest.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
            turns.abandon();
            assert_eq!(stranded.join().unwrap(), None);
        });
        assert_eq!(lock(&turns.state).1, [0, 1, 2]);
    }
}

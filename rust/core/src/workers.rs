//! The threads and instruction set that a piece of work runs on.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Backend, Result};

/// The pool is private and ends with the work, because rayon's global pool hangs after `fork`.
pub struct Workers {
    pub(crate) backend: Backend,
    pool: Option<ThreadPool>,
}

impl Workers {
    /// One thread means the calling thread.
    pub fn new(backend: Backend, threads: usize) -> Result<Self> {
        let pool =
            (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build()).transpose()?;
        Ok(Self { backend, pool })
    }

    pub(crate) fn threads(&self) -> usize {
        self.pool.as_ref().map_or(1, ThreadPool::current_num_threads)
    }

    /// Within a job, a number below `threads` that no other running job has.
    pub(crate) fn current_thread(&self) -> usize {
        self.pool.as_ref().and_then(ThreadPool::current_thread_index).unwrap_or(0)
    }

    /// Runs `work` on the pool, so that a series of `for_each` calls wakes the caller only once.
    pub(crate) fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    pub(crate) fn try_for_each<J: Send>(
        &self,
        mut jobs: impl Iterator<Item = J> + Send,
        run: impl Fn(J) -> Result<()> + Send + Sync,
    ) -> Result<()> {
        match &self.pool {
            Some(pool) => pool.install(|| jobs.par_bridge().try_for_each(run)),
            None => jobs.try_for_each(run),
        }
    }

    /// Starts the jobs in order, each on the next free thread, and waits for all of them.
    pub(crate) fn for_each<J: Send>(
        &self,
        jobs: impl Iterator<Item = J> + Send,
        run: impl Fn(J) + Send + Sync,
    ) {
        match &self.pool {
            Some(pool) => pool.install(|| jobs.par_bridge().for_each(run)),
            None => jobs.for_each(run),
        }
    }
}

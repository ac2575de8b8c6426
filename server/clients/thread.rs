//! Where a blocking request may be made.

/// A blocking client must not run on a thread of an async runtime, and a query that shows a payload may be on one.
pub(super) fn apart<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

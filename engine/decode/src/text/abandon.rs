//! Lets a thread give up on slow matching when nobody will look at the result.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static FLAG: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Once the flag is set, a pattern that can be slow passes every value unseen. The result must then be thrown away.
pub fn unless_abandoned<T>(flag: &Arc<AtomicBool>, work: impl FnOnce() -> T) -> T {
    let outer = FLAG.replace(Some(flag.clone()));
    let result = work();
    FLAG.set(outer);
    result
}

pub(super) fn is_abandoned() -> bool {
    FLAG.with_borrow(|flag| flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)))
}

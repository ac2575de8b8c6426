//! The allocator that holds a worker to its memory.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

/// The exit status of a worker that wanted more.
pub(super) const OUT_OF_MEMORY: i32 = 75;

/// Zero in every process but a worker, and then nothing is counted.
static ALLOWED: AtomicIsize = AtomicIsize::new(0);
static TAKEN: AtomicIsize = AtomicIsize::new(0);

/// Wraps the global allocator of a program that serves as one of the [`Workers`](super::Workers). In any other process
/// it costs one load for each call.
pub struct Metered<A>(pub A);

/// From now on, the process ends if it would hold this much more than it does.
pub(super) fn allow(bytes: usize) {
    TAKEN.store(0, Relaxed);
    ALLOWED.store(isize::try_from(bytes).unwrap_or(isize::MAX).max(1), Relaxed);
}

/// An allocator can neither unwind nor fail softly, so ending the process is the one way to refuse.
#[inline]
fn take(bytes: isize) {
    let allowed = ALLOWED.load(Relaxed);
    if allowed != 0 && TAKEN.fetch_add(bytes, Relaxed).saturating_add(bytes) > allowed {
        ALLOWED.store(0, Relaxed);
        std::process::exit(OUT_OF_MEMORY);
    }
}

// SAFETY: each call is passed on unchanged, and `take` does not unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take(layout.size().cast_signed());
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        take(layout.size().cast_signed());
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        take(size.cast_signed() - layout.size().cast_signed());
        unsafe { self.0.realloc(pointer, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        take(-layout.size().cast_signed());
        unsafe { self.0.dealloc(pointer, layout) }
    }
}

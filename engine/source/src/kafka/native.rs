//! Holding and reading what librdkafka's C interface returns.

use std::ffi::{CStr, NulError, c_char};

/// Why a call failed, in the words of librdkafka or of the broker.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct ClientError(pub String);

impl From<NulError> for ClientError {
    fn from(error: NulError) -> Self {
        Self(error.to_string())
    }
}

/// Something of librdkafka's, with the function that frees it.
pub(super) struct Owned<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is freed once, by its own function.
        unsafe { self.1(self.0) }
    }
}

/// # Safety
/// `get` returns an array that outlives `'a`, and writes its length.
pub(super) unsafe fn list<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let start = get(&mut count);
    // SAFETY: as the caller promises.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// # Safety
/// `start` points to text that ends in NUL.
pub(super) unsafe fn text(start: *const c_char) -> String {
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

/// A topic's id as Kafka's own tools print it, from librdkafka's base64. One of all zeros is none.
pub(super) fn topic_id(base64: &str) -> Option<String> {
    base64.bytes().any(|digit| digit != b'A').then(|| base64.replace('+', "-").replace('/', "_"))
}

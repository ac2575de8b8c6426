//! Why state cannot be read or written.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    #[error("its state in {path} cannot be read: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("state cannot be written to disk: {0}")]
    Unwritable(io::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum DamagedState {
    #[error("the saved records do not have the layout that is stated for them")]
    Layout,
    #[error(transparent)]
    Segment(#[from] SegmentError),
}

impl From<SegmentError> for io::Error {
    fn from((SegmentError::Unwritable(source) | SegmentError::Unreadable { source, .. }): SegmentError) -> Self {
        source
    }
}

pub(crate) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

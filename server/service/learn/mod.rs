//! The learned contracts of `--learn`: which topics get one, what is kept of each, and how one becomes a file.

mod adopt;
mod contract;
mod registry;
mod scope;
mod store;
#[cfg(test)]
mod tests;

pub use adopt::{Adopted, AdoptionError, create_file};
pub use contract::{LearnedContract, StoredContract};
pub use registry::SubjectChecks;
pub use scope::{Claims, TopicPattern};
pub use store::LearnedContracts;

//! The learned contracts of `--learn`: which topics get one, what is kept of each, and how one becomes a file.

mod adopt;
mod contract;
mod scope;
mod store;

pub use adopt::{Adopted, AdoptionError, create_file};
pub use contract::{LearnedContract, StoredContract};
pub use scope::{Claims, TopicPattern};
pub use store::LearnedContracts;

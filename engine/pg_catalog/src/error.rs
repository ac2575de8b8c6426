//! Why a catalog query has no answer.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("there is no column `{0}`")]
    UnknownColumn(String),
    #[error("there is no table or view `{0}`")]
    UnknownRelation(String),
    #[error("a query on `pg_catalog` cannot also read `{0}`, which is not a catalog")]
    NotCatalog(String),
    #[error("{0} is not supported in a catalog query")]
    Unsupported(String),
    #[error("division by zero")]
    DivisionByZero,
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    /// Quotes the start of a part of the query.
    pub(crate) fn unsupported(part: &impl std::fmt::Display) -> Self {
        let start: String = part.to_string().chars().take(80).collect();
        Self::Unsupported(format!("`{start}`"))
    }
}

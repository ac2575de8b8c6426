//! Why a rule has no SQL.

use crate::model::mistake::quoted;

pub(super) const MAX_EXPRESSION_BYTES: usize = 8 << 10;
/// The parser and the translator recurse at each level.
pub(super) const MAX_DEPTH: u16 = 32;
pub(super) const MAX_SQL_BYTES: usize = 64 << 10;
/// A macro over a literal list is written out for each item.
pub(super) const MAX_STEPS: usize = 20_000;

pub(crate) type Translated<T> = Result<T, Untranslatable>;

/// It is displayed as the reason for which the rule is skipped.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Untranslatable {
    #[error("its CEL cannot be parsed: {0}")]
    Syntax(String),
    #[error("its CEL is longer than {MAX_EXPRESSION_BYTES} bytes")]
    TooLong,
    #[error("its CEL nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("its SQL would be longer than {MAX_SQL_BYTES} bytes, or take more than {MAX_STEPS} steps to write")]
    TooLarge,
    #[error("it uses {}, which is not defined", quoted(.0))]
    UnknownName(String),
    #[error("it uses {} on {types}, which has no translation to SQL", quoted(.name))]
    Operation { name: String, types: String },
    #[error("it uses {0}, which has no translation to SQL")]
    Feature(&'static str),
    #[error("it reads a field that {0}")]
    Unreadable(&'static str),
    #[error("its pattern {} cannot be read as RE2", quoted(.0))]
    Pattern(String),
}

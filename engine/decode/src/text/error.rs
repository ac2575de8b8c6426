//! Why a pattern cannot be read or matched.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("{cause}, near character {place}")]
    Syntax { cause: SyntaxError, place: usize },
    #[error("there is no group {0} to refer to")]
    UnknownGroup(String),
    #[error("the pattern takes more than the {0} bytes that `pattern_bytes` allows")]
    TooLarge(usize),
    #[error("the pattern takes more than the {0} steps that `pattern_steps` allows")]
    OutOfSteps(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("`)` closes no group")]
    UnopenedGroup,
    #[error("a group is not closed")]
    UnclosedGroup,
    #[error("the name of a group is not valid")]
    InvalidGroupName,
    #[error("ECMA-262 has no such kind of group")]
    UnknownGroupKind,
    #[error("in ECMA-262 flags apply to a group, as in `(?i:abc)`")]
    BareFlags,
    #[error("groups nest more than 64 deep")]
    TooDeep,
    #[error("there is nothing to repeat")]
    NothingToRepeat,
    #[error("a count needs its least number, as in `{{0,5}}`")]
    NoLeastCount,
    #[error("the counts are out of order")]
    CountsOutOfOrder,
    #[error("a `[` is not closed")]
    UnclosedClass,
    #[error("a range is out of order")]
    RangeOutOfOrder,
    #[error("the Unicode property is not known")]
    UnknownProperty,
    #[error("the escape is not valid in ECMA-262")]
    InvalidEscape,
    #[error("ECMA-262 writes the start and the end as `^` and `$`")]
    ForeignAnchor,
    #[error("the pattern ends early")]
    CutShort,
    #[error("the pattern ends in a backslash")]
    TrailingBackslash,
    #[error("the pattern takes more memory than `pattern_bytes` allows")]
    TooLarge,
}

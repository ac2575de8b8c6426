//! Why a schema cannot be compiled.

/// The parser recurses at each bracket.
pub(crate) const MAX_BRACKETS: usize = 100;
pub(crate) const MAX_FILES: usize = 500;

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct CompileError {
    /// As an `import` names it.
    pub file: String,
    /// The line and the column, both from 1.
    pub position: Option<(usize, usize)>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Syntax(Box<protox::Error>),
    #[error(transparent)]
    Definition(Box<prost_reflect::DescriptorError>),
    #[error("the import `{0}` was not found")]
    ImportNotFound(String),
    #[error("the import `{0}` leads back to this file")]
    CircularImport(String),
    #[error("this schema imports more than {MAX_FILES} files")]
    TooManyFiles,
    #[error("braces nest more than {MAX_BRACKETS} deep here")]
    TooDeep,
    #[error("the edition {0} is not known; 2023 and 2024 are")]
    UnknownEdition(String),
    #[error("the feature `{0}` is not known")]
    UnknownFeature(String),
}

impl CompileError {
    pub(crate) fn new(file: &str, problem: Problem) -> Self {
        Self { file: file.to_owned(), position: None, problem }
    }

    /// An error at a byte of the file's text.
    pub(crate) fn at(file: &str, text: &str, offset: usize, problem: Problem) -> Self {
        let before = &text[..offset];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            position: Some((before.matches('\n').count() + 1, line.chars().count() + 1)),
            ..Self::new(file, problem)
        }
    }

    /// The parser tells the line and column only in its `Debug` form, as `NAME:LINE:COLUMN: MESSAGE`.
    pub(crate) fn of_syntax(file: &str, error: protox::Error) -> Self {
        let position = format!("{error:?}").strip_prefix(file).and_then(|rest| {
            let mut numbers = rest.split(':').skip(1).map(|number| number.parse().ok());
            Some((numbers.next()??, numbers.next()??))
        });
        Self { position, ..Self::new(file, Problem::Syntax(error.into())) }
    }

    pub(crate) fn of_definition(file: &str, error: prost_reflect::DescriptorError) -> Self {
        let position = error.line().zip(error.column()).map(|(line, column)| (line + 1, column + 1));
        let file = error.file().unwrap_or(file).to_owned();
        Self { file, position, problem: Problem::Definition(error.into()) }
    }
}

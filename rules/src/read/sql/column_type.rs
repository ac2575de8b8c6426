//! The type of a column, as it is written.

use sqlparser::tokenizer::Token;

use super::qualified_name::QualifiedName;
use super::statement::Tokens;
use crate::read::table::database_type;

/// What lies deeper is taken as the name of a type, which is then unknown.
const MAX_DEPTH: usize = 24;

/// The words that go on with a type's name.
const SUFFIXES: [&str; 11] = [
    "VARYING",
    "PRECISION",
    "UNSIGNED",
    "SIGNED",
    "ZEROFILL",
    "BINARY",
    "LARGE OBJECT",
    "WITH TIME ZONE",
    "WITHOUT TIME ZONE",
    "WITH LOCAL TIME ZONE",
    "BIG INT",
];
const AFTER_LONG_OR_NATIONAL: [&str; 5] = ["CHAR", "CHARACTER", "VARCHAR", "VARBINARY", "RAW"];
const AFTER_INTERVAL: [&str; 7] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND", "TO"];

#[derive(Clone)]
pub(super) enum ColumnType {
    /// A type of the database, such as `numeric(10, 2)`, or one that the file creates under this `name`.
    Named {
        text: String,
        name: QualifiedName,
    },
    Enum(Vec<String>),
    Array(Box<Member>),
    Map(Box<Member>),
    Struct(Vec<Member>),
}

/// A field of a struct, or with no name the item of an array or the value of a map.
#[derive(Clone)]
pub(super) struct Member {
    pub name: String,
    pub kind: ColumnType,
    pub is_required: bool,
}

impl ColumnType {
    /// Takes a type from the front of the tokens.
    pub fn read(tokens: &mut Tokens<'_>) -> Option<Self> {
        Self::read_at(tokens, 0)
    }

    fn read_at(tokens: &mut Tokens<'_>, depth: usize) -> Option<Self> {
        let mut kind = match Self::with_parts(&mut tokens.clone(), depth) {
            Some(kind) => {
                tokens.take_token();
                tokens.take_item();
                kind
            }
            None => Self::named(tokens)?,
        };
        for _ in depth..MAX_DEPTH {
            let has_keyword = tokens.eat("ARRAY");
            if tokens.enclosed_by(&Token::LBracket).is_none() && !has_keyword {
                break;
            }
            kind = Self::Array(Box::new(Member { name: String::new(), kind, is_required: false }));
        }
        Some(kind)
    }

    /// A keyword with a bracket of values or of other types.
    fn with_parts(tokens: &mut Tokens<'_>, depth: usize) -> Option<Self> {
        let keyword = tokens.take_token();
        let inside = tokens.bracketed().or_else(|| tokens.enclosed_by(&Token::Lt)).filter(|_| depth < MAX_DEPTH)?;
        if keyword.is_any(&["ENUM", "ENUM8", "ENUM16"]) {
            return Self::enumeration(inside);
        } else if keyword.is_any(&["ROW", "STRUCT"]) {
            return Self::structure(inside, depth);
        }
        let last = || Member::read(String::new(), inside.clone().list().pop()?, depth).map(Box::new);
        if keyword.is("ARRAY") {
            last().map(Self::Array)
        } else if keyword.is("MAP") {
            last().map(Self::Map)
        } else if keyword.is_any(&["NULLABLE", "LOWCARDINALITY"]) {
            last().map(|wrapped| wrapped.kind)
        } else {
            None
        }
    }

    pub fn enumeration(values: Tokens<'_>) -> Option<Self> {
        values.list().iter_mut().map(Tokens::string).collect::<Option<_>>().map(Self::Enum)
    }

    pub fn structure(members: Tokens<'_>, depth: usize) -> Option<Self> {
        let member = |mut tokens: Tokens<'_>| {
            let name = tokens.name()?;
            tokens.eat_token(&Token::Colon);
            Member::read(name, tokens, depth)
        };
        members.list().into_iter().map(member).collect::<Option<_>>().map(Self::Struct)
    }

    fn named(tokens: &mut Tokens<'_>) -> Option<Self> {
        let start = tokens.clone();
        let name = QualifiedName::read(tokens)?;
        let own_suffixes: &[&str] = if start.is("INTERVAL") {
            &AFTER_INTERVAL
        } else if start.is_any(&["LONG", "NATIONAL"]) {
            &AFTER_LONG_OR_NATIONAL
        } else {
            &[]
        };
        while tokens.bracketed().is_some()
            || tokens.enclosed_by(&Token::Lt).is_some()
            || tokens.eat_any(&SUFFIXES)
            || tokens.eat_any(own_suffixes)
        {}
        Some(Self::Named { text: start.before(tokens).text().split_whitespace().collect::<Vec<_>>().join(" "), name })
    }

    pub fn rename(&mut self, old: &QualifiedName, new: &QualifiedName) {
        match self {
            Self::Named { name, .. } if name.may_be(old) => *name = new.clone(),
            Self::Named { .. } | Self::Enum(_) => {}
            Self::Array(item) | Self::Map(item) => item.kind.rename(old, new),
            Self::Struct(members) => members.iter_mut().for_each(|member| member.kind.rename(old, new)),
        }
    }

    /// Whether stipule knows it without a `CREATE TYPE`.
    pub fn is_built_in(&self) -> bool {
        match self {
            Self::Named { text, .. } => database_type(text, &crate::Place::default()).is_ok(),
            Self::Array(item) => item.kind.is_built_in(),
            Self::Enum(_) | Self::Map(_) | Self::Struct(_) => true,
        }
    }

    /// In lower case, unless it has parts.
    pub fn spelling(&self) -> Option<String> {
        match self {
            Self::Named { text, .. } => Some(text.to_lowercase()),
            _ => None,
        }
    }

    pub fn is_padded(&self) -> bool {
        let is_fixed = |text: String| matches!(text.split('(').next().map(str::trim), Some("char" | "character"));
        self.spelling().is_some_and(is_fixed)
    }
}

impl Member {
    /// What may follow the type is `NOT NULL`, a collation or a comment.
    fn read(name: String, mut tokens: Tokens<'_>, depth: usize) -> Option<Self> {
        let kind = ColumnType::read_at(&mut tokens, depth + 1)?;
        let is_required = tokens.eat("NOT NULL");
        let is_read = tokens.is_empty()
            || tokens.is_any(&["NULL", "COMMENT", "COLLATE", "OPTIONS"])
            || tokens.string().is_some() && tokens.is_empty();
        is_read.then_some(Self { name, kind, is_required })
    }
}

pub(super) fn is_name_and_type(tokens: &Tokens<'_>) -> bool {
    tokens.word().is_some() && ColumnType::read(&mut tokens.tail()).is_some_and(|kind| kind.is_built_in())
}

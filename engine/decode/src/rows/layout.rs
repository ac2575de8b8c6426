//! A stream's columns as a flat table, so that a decoder names a column by a number.

use chrono::format::{Item, StrftimeItems};
use foldhash::HashMap;

use crate::schema::registry::SchemaError;
use crate::{Column, ColumnType, StreamSpec, Undeclared, ValueEncoding};

/// The node of the message itself.
pub(crate) const ROOT: usize = 0;

/// What is wrong with the declaration of a stream.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error("{path}: decimal({precision},{scale}) needs 1 to 38 digits, and no larger scale")]
    Decimal { path: String, precision: u8, scale: u8 },
    #[error("{path}: `{format}` is not a strftime format")]
    TimeFormat { path: String, format: String },
    #[error("{0} is declared twice")]
    RepeatedColumn(String),
    #[error("the key {0} is not a column")]
    UnknownKey(String),
    #[error("the schema cannot be read: {0}")]
    Schema(#[from] SchemaError),
}

/// A column at any depth.
#[derive(Debug)]
pub(crate) struct LayoutNode {
    pub column: Column,
    /// Such as `shipping.country` or `lines[].sku`.
    pub path: String,
    /// That of the message itself is its own number.
    pub parent: usize,
    /// The objects and arrays around a value of this column.
    pub depth: usize,
    /// Roughly what a row takes in this column and those under it, even if it is NULL.
    pub row_bytes: usize,
    /// It is, holds or lies under a sensitive column.
    pub masked: bool,
    /// It is or lies under one, so that even the names within it may be sensitive.
    pub hidden: bool,
    /// The fields of a struct, or the one item of a list or map.
    pub children: Vec<usize>,
    /// Those of `children` whose absence is a finding.
    pub required: Vec<usize>,
    /// The parsed form of [`ValueEncoding::Formatted`].
    pub format: Vec<Item<'static>>,
    by_name: HashMap<Box<[u8]>, usize>,
    /// `by_name` also has each name in lower case.
    ignores_case: bool,
}

impl LayoutNode {
    pub fn child(&self, name: &[u8]) -> Option<usize> {
        let in_any_case = || self.ignores_case.then(|| self.by_name.get(&name.to_ascii_lowercase()[..])).flatten();
        self.by_name.get(name).or_else(in_any_case).copied()
    }

    pub fn undeclared(&self) -> Undeclared {
        match self.column.kind {
            ColumnType::Struct(_, undeclared) => undeclared,
            _ => Undeclared::Ignore,
        }
    }
}

/// Every column of a stream, each before those under it.
pub(crate) fn lay_out(stream: &StreamSpec) -> Result<Vec<LayoutNode>, StreamError> {
    let message = Column { kind: ColumnType::Struct(stream.columns.clone(), stream.undeclared), ..Column::default() };
    let mut nodes = Vec::new();
    add(&mut nodes, &message, String::new(), 0, false)?;
    nodes[ROOT].masked |= stream.privacy.hides_undeclared || !stream.privacy.paths.is_empty();
    for child in 1..nodes.len() {
        let Column { name, aliases, .. } = nodes[child].column.clone();
        let parent = nodes[child].parent;
        nodes[parent].ignores_case = stream.ignore_case;
        for name in aliases.into_iter().chain([name]) {
            let name = if stream.ignore_case { name.to_ascii_lowercase() } else { name };
            nodes[parent].by_name.entry(name.into_bytes().into()).or_insert(child);
        }
    }
    Ok(nodes)
}

fn add(
    nodes: &mut Vec<LayoutNode>,
    column: &Column,
    path: String,
    depth: usize,
    hidden: bool,
) -> Result<usize, StreamError> {
    if let ColumnType::Decimal { precision, scale } = column.kind
        && (!(1..=38).contains(&precision) || scale > precision)
    {
        return Err(StreamError::Decimal { path, precision, scale });
    }
    let format = match &column.encoding {
        ValueEncoding::Formatted(format) => StrftimeItems::new(format)
            .parse_to_owned()
            .map_err(|_| StreamError::TimeFormat { path: path.clone(), format: format.clone() })?,
        _ => Vec::new(),
    };
    let index = nodes.len();
    nodes.push(LayoutNode {
        column: column.clone(),
        path: path.clone(),
        parent: index,
        depth,
        row_bytes: 8,
        masked: hidden || column.holds_sensitive(),
        hidden: hidden || column.sensitive,
        children: Vec::new(),
        required: Vec::new(),
        format,
        by_name: HashMap::default(),
        ignores_case: false,
    });
    let under: Vec<(&Column, String)> = match &column.kind {
        ColumnType::Struct(fields, _) if index == ROOT => fields.iter().map(|f| (f, f.name.clone())).collect(),
        ColumnType::Struct(fields, _) => fields.iter().map(|f| (f, format!("{path}.{}", f.name))).collect(),
        ColumnType::List(item) | ColumnType::Map(item) => vec![(item, format!("{path}[]"))],
        _ => Vec::new(),
    };
    for (field, path) in under {
        let child = add(nodes, field, path, depth + 1, hidden || column.sensitive)?;
        if nodes[index].by_name.insert(field.name.as_bytes().into(), child).is_some() {
            return Err(StreamError::RepeatedColumn(nodes[child].path.clone()));
        }
        nodes[index].children.push(child);
        nodes[child].parent = index;
        if matches!(column.kind, ColumnType::Struct(..)) {
            nodes[index].row_bytes += nodes[child].row_bytes;
        }
        if field.required {
            nodes[index].required.push(child);
        }
    }
    Ok(index)
}

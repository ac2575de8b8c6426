//! Answers what psql and Grafana ask of PostgreSQL's catalog. Their queries need operators and functions that the engine
//! lacks, so they are recognised by their parts. One with a part that is not known is refused, never answered wrongly.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use postgres_protocol::escape::escape_identifier;
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::Token;
use stipule_engine::{Name, RelationRef, Snapshot};

use super::Error;
use super::settings::DATABASE;
use super::types::Type;
use super::word::Word;

/// Below this, PostgreSQL's own objects are numbered.
const FIRST_OID: usize = 16_384;
/// A lookup runs in the server itself, so its columns and conditions are few.
const MAX_PARTS: usize = 24;
const SCHEMAS: [&str; 2] = ["monitor", "public"];
/// The catalogs of what stipule has none of.
const EMPTY: [&str; 10] = [
    "pg_extension",
    "pg_policy",
    "pg_statistic_ext",
    "pg_publication",
    "pg_inherits",
    "pg_rewrite",
    "pg_index",
    "pg_constraint",
    "pg_trigger",
    "pg_foreign_table",
];

#[derive(Debug, PartialEq)]
pub struct Lookup {
    each: RowKind,
    columns: Vec<(String, Fact)>,
    filters: Vec<Filter>,
}

/// What there is a row for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum RowKind {
    Nothing,
    Database,
    Schema,
    Relation,
    Column,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fact {
    Fixed(&'static str),
    Null,
    Oid,
    Schema,
    Relation,
    /// With its schema only if it needs one.
    QuotedRelation,
    Kind,
    KindLetter,
    Size,
    Sql,
    Column,
    QuotedColumn,
    Type,
    TypeWithDigits,
}

#[derive(Debug, PartialEq)]
enum Filter {
    Among(Fact, Vec<String>),
    Matches(Fact, String),
    Visible,
    /// As a query would name it.
    Named(String),
}

/// What an item of a select list is: the first of these whose words it has.
const FACTS: [(&str, Fact); 39] = [
    ("case c . relkind", Fact::Kind),
    ("case c . relpersistence", Fact::Fixed("permanent")),
    ("pg_get_userbyid", Fact::Fixed(DATABASE)),
    ("pg_table_size", Fact::Size),
    ("pg_get_viewdef", Fact::Sql),
    ("format_type", Fact::TypeWithDigits),
    ("_description (", Fact::Null),
    ("pg_get_expr", Fact::Null),
    ("collation", Fact::Null),
    ("acl", Fact::Null),
    ("amname", Fact::Null),
    ("reloptions", Fact::Fixed("")),
    ("reloftype", Fact::Fixed("")),
    ("relchecks", Fact::Fixed("0")),
    ("reltablespace", Fact::Fixed("0")),
    ("relhas", Fact::Fixed("f")),
    ("rowsecurity", Fact::Fixed("f")),
    ("relispartition", Fact::Fixed("f")),
    ("relpersistence", Fact::Fixed("p")),
    ("relreplident", Fact::Fixed("d")),
    ("attnotnull", Fact::Fixed("f")),
    ("attidentity", Fact::Fixed("")),
    ("attgenerated", Fact::Fixed("")),
    ("attcompression", Fact::Fixed("")),
    ("attstorage", Fact::Fixed("p")),
    ("attstattarget", Fact::Null),
    ("pg_encoding_to_char", Fact::Fixed("UTF8")),
    ("pg_database_size", Fact::Null),
    ("spcname", Fact::Null),
    ("datname", Fact::Fixed(DATABASE)),
    ("d . datc", Fact::Fixed("C")),
    ("d . dat", Fact::Null),
    ("null", Fact::Null),
    ("''", Fact::Fixed("")),
    ("attname", Fact::Column),
    ("relkind", Fact::KindLetter),
    ("nspname", Fact::Schema),
    ("relname", Fact::Relation),
    ("c . oid", Fact::Oid),
];

fn spelled(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ").replace("pg_catalog . ", "")
}

fn texts(words: &[Word]) -> Vec<String> {
    words
        .iter()
        .filter(|word| matches!(word.token, Token::SingleQuotedString(_)))
        .map(|word| word.value().into())
        .collect()
}

/// Splits at these words where they are outside brackets.
fn parts<'a>(words: &'a [Word], at: &[&str]) -> Vec<&'a [Word]> {
    let mut depth = 0;
    let is_cut = |word: &Word| {
        depth += word.depth();
        depth == 0 && at.contains(&word.text.as_str())
    };
    words.split(is_cut).collect()
}

impl Lookup {
    /// The lookup, if the statement reads the catalog.
    pub fn of(words: &[Word]) -> Result<Option<Self>, Error> {
        let has = |name: &str| words.iter().any(|word| word.text == name);
        if has("information_schema") && has("quote_ident") {
            return Ok(Self::of_grafana(words));
        }
        let is_catalog =
            |name: &str| EMPTY.contains(&name) || ["pg_class", "pg_namespace", "pg_database"].contains(&name);
        let reads =
            |pair: &[Word]| pair[0].text == "from" && (pair[1].text == "pg_catalog" || is_catalog(&pair[1].text));
        if words[0].text != "select" || !(words.windows(2).any(reads) || has("pg_get_viewdef")) {
            return Ok(None);
        }
        let unknown =
            r"of PostgreSQL's catalog there is only what \d, \dn, \l and Grafana read; use information_schema";
        Self::of_psql(words).map(Some).ok_or_else(|| Error::unsupported(unknown))
    }

    fn of_grafana(words: &[Word]) -> Option<Self> {
        let sql = spelled(words);
        let after = |before: &[&str]| {
            let follows = |run: &&[Word]| run.iter().zip(before).all(|(word, text)| word.text == *text);
            words.windows(before.len() + 1).filter(follows).find_map(|run| texts(run).pop())
        };
        if sql.contains("as \"column\" , data_type as \"type\" from") {
            let columns = vec![("column".into(), Fact::QuotedColumn), ("type".into(), Fact::Type)];
            return Some(Self {
                each: RowKind::Column,
                columns,
                filters: vec![Filter::Named(after(&["table_name", ")", "="])?)],
            });
        }
        let schema = after(&["table_schema", ")", "="]);
        let filters = Vec::from_iter(schema.map(|schema| Filter::Among(Fact::Schema, vec![schema])));
        let columns = vec![("table".into(), Fact::QuotedRelation)];
        sql.contains("as \"table\" from").then_some(Self { each: RowKind::Relation, columns, filters })
    }

    fn of_psql(words: &[Word]) -> Option<Self> {
        let query = parts(&words[1..], &["order", "union"])[0];
        let clauses = parts(query, &["from", "where"]);
        let conditions = parts(query, &["where"]);
        let from = clauses.get(1).copied().unwrap_or_default();
        let each = match spelled(from).split(' ').next()? {
            _ if query.iter().any(|word| ["count", "limit", "group", "distinct"].contains(&word.text.as_str())) => {
                return None;
            }
            _ if from.iter().any(|word| EMPTY.contains(&word.text.as_str())) => RowKind::Nothing,
            "pg_database" => RowKind::Database,
            "pg_namespace" => RowKind::Schema,
            "pg_class" | "" => RowKind::Relation,
            "pg_attribute" => RowKind::Column,
            _ => return None,
        };
        let column = |item: &[Word]| {
            let name = item.last().filter(|word| matches!(word.token, Token::Word(_)));
            let text = spelled(item);
            let fact = FACTS.iter().find(|(words, _)| text.contains(words)).map(|(_, fact)| *fact);
            Some((
                name.map_or("?column?", Word::value).to_owned(),
                fact.or((each == RowKind::Nothing).then_some(Fact::Null))?,
            ))
        };
        let columns: Vec<_> = parts(clauses[0], &[","]).into_iter().map(column).collect::<Option<_>>()?;
        let mut filters = Vec::new();
        if from.is_empty() {
            filters.push(Filter::Among(Fact::Oid, texts(query)));
        } else if each != RowKind::Nothing
            && let Some(all) = conditions.get(1)
        {
            for condition in parts(all, &["and"]) {
                filters.extend(filter(condition)?);
            }
        }
        (columns.len() + filters.len() <= MAX_PARTS).then_some(Self { each, columns, filters })
    }

    pub fn rows(&self, snapshot: &Snapshot) -> Result<RecordBatch, Error> {
        let listed =
            (FIRST_OID..).zip(snapshot.relations()).filter(|(_, it)| SCHEMAS.contains(&it.name().schema.as_str()));
        let mut relations: Vec<_> = listed.collect();
        relations.sort_by_key(|(_, relation)| relation.name());
        let bare = CatalogRow { snapshot, schema: "", relation: None, column: 0 };
        let mut rows: Vec<_> = match self.each {
            RowKind::Nothing => Vec::new(),
            RowKind::Database => vec![bare],
            RowKind::Schema => SCHEMAS.map(|schema| CatalogRow { schema, ..bare }).into(),
            _ => relations
                .into_iter()
                .map(|it| CatalogRow { schema: &it.1.name().schema, relation: Some(it), ..bare })
                .collect(),
        };
        for filter in &self.filters {
            match filter {
                Filter::Among(fact, values) => rows.retain(|row| row.get(*fact).is_some_and(|it| values.contains(&it))),
                Filter::Matches(fact, pattern) => {
                    let pattern = regex::Regex::new(pattern).map_err(|error| Error::new("2201B", error.to_string()))?;
                    rows.retain(|row| row.get(*fact).is_some_and(|value| pattern.is_match(&value)));
                }
                Filter::Visible => rows.retain(CatalogRow::is_visible),
                Filter::Named(name) => rows.retain(|row| row.names().any(|own| own == *name)),
            }
        }
        if self.each == RowKind::Column {
            let count = |row: &CatalogRow<'_>| row.relation.map_or(0, |(_, relation)| relation.schema().fields().len());
            rows = rows
                .into_iter()
                .flat_map(|row| (0..count(&row)).map(move |column| CatalogRow { column, ..row }))
                .collect();
        }
        let values = |fact| Arc::new(rows.iter().map(|row| row.get(fact)).collect::<StringArray>()) as ArrayRef;
        RecordBatch::try_from_iter(self.columns.iter().map(|(name, fact)| (name, values(*fact))))
            .map_err(|error| Error::new("XX000", error.to_string()))
    }
}

/// What one condition asks for, if it is known. Those that keep PostgreSQL's own objects out ask for nothing.
fn filter(condition: &[Word]) -> Option<Option<Filter>> {
    let text = spelled(condition);
    let values = texts(condition);
    let only = values.first().filter(|_| values.len() == 1).cloned();
    Some(Some(match text.split(" '").next()? {
        "n . nspname <>" | "n . nspname !~"
            if only.as_ref().is_some_and(|it| it.contains("pg_") || it == "information_schema") =>
        {
            return Some(None);
        }
        "a . attnum > 0" | "not a . attisdropped" => return Some(None),
        "pg_table_is_visible ( c . oid )" => Filter::Visible,
        "c . relkind in (" => Filter::Among(Fact::KindLetter, values),
        "c . oid =" | "a . attrelid =" => Filter::Among(Fact::Oid, vec![only?]),
        "c . relname operator ( ~ )" => Filter::Matches(Fact::Relation, only?),
        "n . nspname operator ( ~ )" => Filter::Matches(Fact::Schema, only?),
        "d . datname operator ( ~ )" => Filter::Matches(Fact::Fixed(DATABASE), only?),
        _ => return None,
    }))
}

#[derive(Clone, Copy)]
struct CatalogRow<'a> {
    snapshot: &'a Snapshot,
    schema: &'a str,
    /// With its object id.
    relation: Option<(usize, RelationRef<'a>)>,
    column: usize,
}

impl CatalogRow<'_> {
    fn is_visible(&self) -> bool {
        let is_hidden =
            |(_, it): (_, RelationRef<'_>)| self.snapshot.find(&Name::new("public", &it.name().name)).is_some();
        self.schema == "public" || !self.relation.is_some_and(is_hidden)
    }

    /// The ways to name the relation in a query, shortest first.
    fn names(&self) -> impl Iterator<Item = String> {
        let name = self.relation.map(|(_, relation)| quoted(&relation.name().name)).unwrap_or_default();
        self.is_visible().then(|| name.clone()).into_iter().chain([format!("{}.{name}", self.schema)])
    }

    fn get(&self, fact: Fact) -> Option<String> {
        let relation = || self.relation.map(|(_, relation)| relation);
        let field = || relation()?.schema().fields().get(self.column);
        Some(match fact {
            Fact::Fixed(value) => value.into(),
            Fact::Null => return None,
            Fact::Oid => self.relation?.0.to_string(),
            Fact::Schema => self.schema.into(),
            Fact::Relation => relation()?.name().name.clone(),
            Fact::QuotedRelation => self.names().next()?,
            Fact::Kind => if relation()?.is_stream() { "table" } else { "view" }.into(),
            Fact::KindLetter => if relation()?.is_stream() { "r" } else { "v" }.into(),
            Fact::Size => format!("{} bytes", relation()?.state_bytes()),
            Fact::Sql => relation()?.sql().unwrap_or("-- built in").into(),
            Fact::Column => field()?.name().clone(),
            Fact::QuotedColumn => quoted(field()?.name()),
            Fact::Type => Type::of(field()?.data_type()).name(None),
            Fact::TypeWithDigits => Type::of(field()?.data_type()).name(super::types::digits(field()?.data_type())),
        })
    }
}

fn quoted(name: &str) -> String {
    use Keyword as K;
    const RESERVED: [Keyword; 10] =
        [K::CASE, K::NOT, K::NULL, K::TRUE, K::FALSE, K::USER, K::ALL, K::DISTINCT, K::INTERVAL, K::TABLE];
    let is_reserved =
        |keyword| [RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS, &RESERVED].concat().contains(&keyword);
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !matches!(Token::make_keyword(name), Token::Word(word) if is_reserved(word.keyword));
    if is_plain { name.into() } else { escape_identifier(name) }
}

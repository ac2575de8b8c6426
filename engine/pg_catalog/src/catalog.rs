//! A database's objects and PostgreSQL's own, each with its id.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::{Regex, RegexBuilder};

use crate::database::{Column, Database, Relation, RelationKind};
use crate::error::{Error, Result};
use crate::names;
use crate::types::Type;

pub const PG_CATALOG: &str = "pg_catalog";
pub const INFORMATION_SCHEMA: &str = "information_schema";
pub const PG_CATALOG_OID: u32 = 11;
pub const OWNER_OID: u32 = 10;
pub const DATABASE_OID: u32 = 16_384;
const USER_OID: u32 = 16_385;
const FIRST_SCHEMA_OID: u32 = 16_400;
/// Some drivers keep an id in a signed integer of 32 bits.
const RELATION_OIDS: std::ops::Range<u32> = 20_000..2_000_000_000;

/// The tables of `data/tables.tsv`, with their ids.
static SYSTEM_TABLES: LazyLock<Vec<(u32, Relation)>> = LazyLock::new(|| {
    let column = |text: &str| {
        let (name, kind) = text.trim_end_matches('!').split_once(':').expect("the file has a type here");
        // One column is an array of rows, whose type is not listed.
        let kind = Type::of_internal_name(kind).unwrap_or(Type::TEXT.array());
        Column { name: name.into(), kind, modifier: -1, is_nullable: !text.ends_with('!'), comment: None }
    };
    let table = |line: &str| {
        let fields: Vec<_> = line.split('\t').collect();
        let relation = Relation {
            schema: fields[0].into(),
            name: fields[1].into(),
            kind: if fields[3] == "r" { RelationKind::Table } else { RelationKind::View },
            comment: None,
            sql: None,
            row_count: 0,
            size_bytes: 0,
            columns: fields[4].split(' ').map(column).collect(),
        };
        (fields[2].parse().expect("the file has an id here"), relation)
    };
    include_str!("../data/tables.tsv").lines().map(table).collect()
});

/// A relation with its id.
pub type Entry<'a> = (u32, &'a Relation);

/// The system table that a query means by these parts of a name.
pub fn system_table(parts: &[String]) -> Option<Entry<'static>> {
    let (name, before) = parts.split_last()?;
    let schema = before.last().map_or(PG_CATALOG, String::as_str);
    let found = SYSTEM_TABLES.iter().find(|(_, table)| table.name == *name && table.schema == schema);
    found.map(|(oid, table)| (*oid, table))
}

pub struct Catalog<'a> {
    pub database: &'a Database,
    pub relations: Vec<Entry<'a>>,
    /// In the order in which a name is looked for, and then `information_schema`.
    pub schemas: Vec<(u32, &'a str)>,
    pub roles: Vec<(u32, &'a str)>,
    by_oid: HashMap<u32, &'a Relation>,
    by_name: HashMap<&'a str, Vec<Entry<'a>>>,
    patterns: RefCell<HashMap<String, Rc<Regex>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(database: &'a Database) -> Self {
        let mut relations: Vec<Entry<'a>> = SYSTEM_TABLES.iter().map(|(oid, table)| (*oid, table)).collect();
        let mut by_oid: HashMap<_, _> = relations.iter().copied().collect();
        for relation in &database.relations {
            // Clients ask by an id that an earlier query gave, so it must not move when contracts are reloaded.
            let hash = crc32fast::hash(format!("{}.{}", relation.schema, relation.name).as_bytes());
            let mut oid = RELATION_OIDS.start + hash % (RELATION_OIDS.end - RELATION_OIDS.start);
            while by_oid.contains_key(&oid) {
                oid += 1;
            }
            by_oid.insert(oid, relation);
            relations.push((oid, relation));
        }
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for entry in &relations {
            by_name.entry(entry.1.name.as_str()).or_default().push(*entry);
        }
        let mut schemas = vec![(PG_CATALOG_OID, PG_CATALOG)];
        for (oid, name) in (FIRST_SCHEMA_OID..).zip(&database.schemas) {
            schemas.push((if name == "public" { 2_200 } else { oid }, name));
        }
        schemas.push((13_207, INFORMATION_SCHEMA));
        let mut roles = vec![(OWNER_OID, database.name.as_str())];
        if database.user != database.name {
            roles.push((USER_OID, &database.user));
        }
        Self { database, relations, schemas, roles, by_oid, by_name, patterns: RefCell::default() }
    }

    pub fn relation(&self, oid: i64) -> Option<&'a Relation> {
        self.by_oid.get(&u32::try_from(oid).ok()?).copied()
    }

    pub fn schema_oid(&self, name: &str) -> Option<u32> {
        self.schemas.iter().find(|(_, own)| *own == name).map(|(oid, _)| *oid)
    }

    pub fn search_path(&self) -> impl Iterator<Item = &'a str> {
        self.schemas.iter().map(|(_, name)| *name).filter(|name| *name != INFORMATION_SCHEMA)
    }

    /// Without a schema, it follows the search path.
    pub fn find(&self, schema: Option<&str>, name: &str) -> Option<Entry<'a>> {
        let named = self.by_name.get(name)?;
        let within = |schema: &str| named.iter().find(|(_, relation)| relation.schema == schema).copied();
        schema.map_or_else(|| self.search_path().find_map(within), within)
    }

    /// Whether its name alone means it.
    pub fn is_visible(&self, relation: &Relation) -> bool {
        self.find(None, &relation.name).is_some_and(|(_, found)| found.schema == relation.schema)
    }

    pub fn setting(&self, name: &str) -> Option<&'a str> {
        let found = self.database.settings.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The id of the object that a value of a type such as `regclass` names.
    pub fn oid_of(&self, kind: Type, name: &str) -> Result<Option<u32>> {
        if kind == Type::REGTYPE {
            return Ok(Type::named(name).map(Type::oid));
        }
        let mut parts = names::parts(name)?;
        let name = parts.pop().unwrap_or_default();
        let among = |all: &[(u32, &str)]| all.iter().find(|(_, own)| *own == name).map(|(oid, _)| *oid);
        Ok(match kind {
            Type::REGCLASS => self.find(parts.last().map(String::as_str), &name).map(|(oid, _)| oid),
            Type::REGNAMESPACE => among(&self.schemas),
            Type::REGROLE => among(&self.roles),
            Type::REGPROC => among(&procedures()),
            _ => None,
        })
    }

    /// How a value of a type such as `regclass` is shown.
    pub fn name_of(&self, kind: Type, oid: i64) -> String {
        let among = |all: &[(u32, &str)]| {
            all.iter().find(|(own, _)| i64::from(*own) == oid).map(|(_, name)| names::quoted(name))
        };
        let shortest = |relation: &Relation| match self.is_visible(relation) {
            true => names::quoted(&relation.name),
            false => format!("{}.{}", names::quoted(&relation.schema), names::quoted(&relation.name)),
        };
        let name = match kind {
            _ if oid == 0 => Some("-".into()),
            Type::REGCLASS => self.relation(oid).map(shortest),
            Type::REGTYPE => u32::try_from(oid).ok().and_then(Type::of_oid).map(|kind| kind.sql_name(-1)),
            Type::REGNAMESPACE => among(&self.schemas),
            Type::REGROLE => among(&self.roles),
            Type::REGPROC | Type::REGPROCEDURE => among(&procedures()),
            _ => None,
        };
        name.unwrap_or_else(|| oid.to_string())
    }

    /// Each pattern is compiled once for a query.
    pub fn regex(&self, pattern: &str) -> Result<Rc<Regex>> {
        if let Some(known) = self.patterns.borrow().get(pattern) {
            return Ok(known.clone());
        }
        let built = RegexBuilder::new(pattern).dot_matches_new_line(true).build();
        let regex = Rc::new(built.map_err(|error| Error::invalid(format!("invalid regular expression: {error}")))?);
        self.patterns.borrow_mut().insert(pattern.into(), regex.clone());
        Ok(regex)
    }
}

/// The functions that read and write values. Drivers tell kinds of types apart by them.
pub fn procedures() -> Vec<(u32, &'static str)> {
    let mut all: Vec<_> = Type::all().flat_map(Type::functions).filter(|(oid, _)| *oid != 0).collect();
    all.sort_unstable();
    all.dedup();
    all
}

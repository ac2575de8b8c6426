//! PostgreSQL's built-in types.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// The length of a value's header, which PostgreSQL adds to a type's modifier.
const HEADER_BYTES: i32 = 4;

/// Other names that SQL or stipule has for a type, and the domains of `information_schema`.
const ALIASES: [(&str, &str); 13] = [
    ("int", "int4"),
    ("float", "float8"),
    ("decimal", "numeric"),
    ("double", "float8"),
    ("dec", "numeric"),
    ("char", "bpchar"),
    ("char varying", "varchar"),
    ("sql_identifier", "name"),
    ("character_data", "varchar"),
    ("yes_or_no", "varchar"),
    ("cardinal_number", "int4"),
    ("time_stamp", "timestamptz"),
    ("string", "text"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    /// For an array, the id of its items' type.
    base: u32,
    is_array: bool,
}

/// Which variant of `Value` a type's values have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Boolean,
    Integer,
    Real,
    Text,
    Array,
}

/// A row of `data/types.tsv`. The fields are those of `pg_type`.
pub(crate) struct BaseType {
    pub oid: u32,
    pub name: &'static str,
    pub sql_name: &'static str,
    pub length: i32,
    pub kind: &'static str,
    pub category: &'static str,
    pub alignment: &'static str,
    pub storage: &'static str,
    pub array: u32,
    pub collation: u32,
    /// The ids and names of its functions for input, output, receiving and sending.
    pub functions: [(u32, &'static str); 4],
}

static BASE_TYPES: LazyLock<Vec<BaseType>> = LazyLock::new(|| {
    let read = |line: &'static str| {
        let fields: Vec<_> = line.split('\t').collect();
        let oid = |place: usize| fields[place].parse().expect("the file has an id here");
        BaseType {
            oid: oid(0),
            name: fields[1],
            sql_name: fields[2],
            length: fields[3].parse().expect("the file has a length here"),
            kind: fields[4],
            category: fields[5],
            alignment: fields[6],
            storage: fields[7],
            array: oid(8),
            collation: oid(9),
            functions: [10, 12, 14, 16].map(|place| (oid(place), fields[place + 1])),
        }
    };
    include_str!("../data/types.tsv").lines().map(read).collect()
});

const ARRAY_FUNCTIONS: [(u32, &str); 4] =
    [(750, "array_in"), (751, "array_out"), (2400, "array_recv"), (2401, "array_send")];

impl Type {
    pub const BOOL: Self = Self::scalar(16);
    pub const CHAR: Self = Self::scalar(18);
    pub const NAME: Self = Self::scalar(19);
    pub const INT8: Self = Self::scalar(20);
    pub const INT2: Self = Self::scalar(21);
    pub const INT2VECTOR: Self = Self::scalar(22);
    pub const INT4: Self = Self::scalar(23);
    pub const REGPROC: Self = Self::scalar(24);
    pub const TEXT: Self = Self::scalar(25);
    pub const OID: Self = Self::scalar(26);
    pub const XID: Self = Self::scalar(28);
    pub const OIDVECTOR: Self = Self::scalar(30);
    pub const JSON: Self = Self::scalar(114);
    pub const FLOAT4: Self = Self::scalar(700);
    pub const FLOAT8: Self = Self::scalar(701);
    /// Of a quoted literal or a parameter, until its place tells more.
    pub const UNKNOWN: Self = Self::scalar(705);
    pub const BPCHAR: Self = Self::scalar(1042);
    pub const VARCHAR: Self = Self::scalar(1043);
    pub const TIMESTAMPTZ: Self = Self::scalar(1184);
    pub const NUMERIC: Self = Self::scalar(1700);
    pub const REGPROCEDURE: Self = Self::scalar(2202);
    pub const REGCLASS: Self = Self::scalar(2205);
    pub const REGTYPE: Self = Self::scalar(2206);
    pub const RECORD: Self = Self::scalar(2249);
    pub const ANYARRAY: Self = Self::scalar(2277);
    pub const REGNAMESPACE: Self = Self::scalar(4089);
    pub const REGROLE: Self = Self::scalar(4096);

    const fn scalar(base: u32) -> Self {
        Self { base, is_array: false }
    }

    pub const fn array(self) -> Self {
        Self { base: self.base, is_array: true }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let arrays = BASE_TYPES.iter().filter(|base| base.array != 0).map(|base| Self::scalar(base.oid).array());
        BASE_TYPES.iter().map(|base| Self::scalar(base.oid)).chain(arrays)
    }

    pub fn of_oid(oid: u32) -> Option<Self> {
        let base = BASE_TYPES.iter().find(|base| oid != 0 && [base.oid, base.array].contains(&oid))?;
        Some(Self { base: base.oid, is_array: base.array == oid })
    }

    /// By its name in `pg_type`, such as `int4` or `_int4`.
    pub(crate) fn of_internal_name(name: &str) -> Option<Self> {
        let base = BASE_TYPES.iter().find(|base| base.name == name.strip_prefix('_').unwrap_or(name))?;
        Some(Self { base: base.oid, is_array: name.starts_with('_') })
    }

    /// By a name that SQL may use, such as `pg_catalog.int2[]` or `CHARACTER VARYING(20)`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let (name, is_array) = name.split_once('[').map_or((name.as_str(), false), |(name, _)| (name, true));
        let before = name.split('(').next()?;
        let after = name.split_once(')').map_or("", |(_, after)| after);
        let name = format!("{}{after}", before.trim_end());
        let name = name.rsplit('.').next()?.trim();
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, own)| own);
        let by_sql_name = BASE_TYPES.iter().find(|base| base.sql_name == name).map(|base| Self::scalar(base.oid));
        let found = by_sql_name.or_else(|| Self::of_internal_name(name.trim_matches('"')))?;
        Some(if is_array { found.array() } else { found })
    }

    pub(crate) fn base(self) -> &'static BaseType {
        let place = BASE_TYPES.binary_search_by_key(&self.base, |base| base.oid);
        &BASE_TYPES[place.expect("a type is made only from the list")]
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.base().array } else { self.base }
    }

    pub(crate) fn is_array(self) -> bool {
        self.is_array
    }

    /// The type of its items, if it has any.
    pub fn item(self) -> Option<Self> {
        match self {
            Self { base, is_array: true } => Some(Self::scalar(base)),
            Self::INT2VECTOR => Some(Self::INT2),
            Self::OIDVECTOR => Some(Self::OID),
            Self::ANYARRAY => Some(Self::TEXT),
            _ => None,
        }
    }

    /// Whether its values are ids that are shown as names.
    pub(crate) fn is_reference(self) -> bool {
        !self.is_array && self.base().name.starts_with("reg")
    }

    pub(crate) fn class(self) -> Class {
        match self {
            Self::BOOL => Class::Boolean,
            Self::INT2 | Self::INT4 | Self::INT8 | Self::OID | Self::XID => Class::Integer,
            Self::FLOAT4 | Self::FLOAT8 | Self::NUMERIC => Class::Real,
            Self::RECORD => Class::Array,
            _ if self.item().is_some() => Class::Array,
            _ if self.is_reference() => Class::Integer,
            _ => Class::Text,
        }
    }

    /// The type in which a client gets its values.
    pub(crate) fn sent(self) -> Self {
        match self {
            Self::BOOL | Self::INT2 | Self::INT4 | Self::INT8 | Self::OID | Self::FLOAT4 | Self::FLOAT8 => self,
            Self::CHAR | Self::NAME | Self::VARCHAR | Self::TIMESTAMPTZ => self,
            Self::XID => Self::INT8,
            Self::NUMERIC => Self::FLOAT8,
            _ => self.item().map_or(Self::TEXT, |item| item.sent().array()),
        }
    }

    /// The type that holds the values of both.
    pub(crate) fn common(self, other: Self) -> Self {
        const WIDEST_FIRST: [Type; 7] =
            [Type::FLOAT8, Type::FLOAT4, Type::NUMERIC, Type::OID, Type::INT8, Type::INT4, Type::INT2];
        match (self, other) {
            (kind, Self::UNKNOWN) | (Self::UNKNOWN, kind) => kind,
            _ if self == other => self,
            _ if let (Some(left), Some(right)) = (self.item(), other.item()) => left.common(right).array(),
            _ if self.is_reference() => self,
            _ if other.is_reference() => other,
            _ => match (self.class(), other.class()) {
                (Class::Text, Class::Text) if self == Self::NAME || other == Self::NAME => Self::NAME,
                (Class::Text, Class::Text) => Self::TEXT,
                (Class::Text, _) => other,
                _ => WIDEST_FIRST.into_iter().find(|wide| [self, other].contains(wide)).unwrap_or(self),
            },
        }
    }

    pub(crate) fn internal_name(self) -> String {
        format!("{}{}", if self.is_array { "_" } else { "" }, self.base().name)
    }

    pub(crate) fn length(self) -> i32 {
        if self.is_array { -1 } else { self.base().length }
    }

    pub(crate) fn is_passed_by_value(self) -> bool {
        matches!(self.length(), 1 | 2 | 4 | 8) && self.base().name != "macaddr8"
    }

    pub(crate) fn alignment(self) -> &'static str {
        if self.is_array && self.base().alignment != "d" { "i" } else { self.base().alignment }
    }

    pub(crate) fn storage(self) -> &'static str {
        if self.is_array { "x" } else { self.base().storage }
    }

    pub(crate) fn functions(self) -> [(u32, &'static str); 4] {
        if self.is_array { ARRAY_FUNCTIONS } else { self.base().functions }
    }

    /// The precision and scale of a number with this modifier. The precision of all but `numeric` is in bits.
    pub(crate) fn digits(self, modifier: i32) -> (Option<i32>, Option<i32>) {
        match self {
            Self::NUMERIC if modifier >= HEADER_BYTES => {
                (Some((modifier - HEADER_BYTES) >> 16), Some((modifier - HEADER_BYTES) & 0xffff))
            }
            Self::INT2 | Self::INT4 | Self::INT8 => (Some(self.length() * 8), Some(0)),
            Self::FLOAT4 => (Some(24), None),
            Self::FLOAT8 => (Some(53), None),
            _ => (None, None),
        }
    }

    /// As `format_type` gives it.
    pub(crate) fn sql_name(self, modifier: i32) -> String {
        let base = Self::scalar(self.base);
        let digits = match (base, base.digits(modifier)) {
            (Self::NUMERIC, (Some(precision), Some(scale))) => format!("({precision},{scale})"),
            (Self::VARCHAR | Self::BPCHAR, _) if modifier > HEADER_BYTES => format!("({})", modifier - HEADER_BYTES),
            _ => String::new(),
        };
        format!("{}{digits}{}", self.base().sql_name, if self.is_array { "[]" } else { "" })
    }
}

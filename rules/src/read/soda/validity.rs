//! Which values of a column count as missing, and which as valid.

use crate::read::YamlNode;
use crate::read::constraint::End;
use crate::read::expect::one_or_many;
use crate::read::table::{Keys, RegexDialect, Skip, TableDefinition, ValueTest, ecma_pattern, skip};

pub(super) const MISSING_KEYS: [&str; 3] = ["missing_values", "missing_regex", "missing_format"];
pub(super) const VALIDITY_KEYS: [&str; 12] = [
    "valid_values",
    "invalid_values",
    "valid_regex",
    "invalid_regex",
    "valid_format",
    "invalid_format",
    "valid_length",
    "valid_min_length",
    "valid_max_length",
    "valid_min",
    "valid_max",
    "include_null",
];

/// Version 4 lets a check's list replace its column's, where the older languages join the two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    /// Also the contracts of version 3, which are translated to it.
    SodaCl,
    Version4,
}

/// The keys of a check are spelled `valid regex`, `valid_regex` or `valid_regex_sql`.
pub(super) fn spelling(key: &str) -> String {
    key.replace(' ', "_").trim_end_matches("_sql").into()
}

pub(super) struct Validity<'v> {
    pub table: &'v mut TableDefinition,
    pub column: &'v str,
    pub keys: &'v Keys,
    pub language: Language,
}

impl Validity<'_> {
    fn listed(&self, key: &str) -> Result<Option<Vec<YamlNode>>, Skip> {
        let lists = match self.language {
            Language::SodaCl => self.keys.every(key),
            Language::Version4 => Vec::from_iter(self.keys.get(key)),
        };
        if lists.iter().any(|list| list.mentions("${")) {
            return skip("its values are variables, which stipule does not have");
        }
        let values: Vec<_> = lists.into_iter().flat_map(|list| one_or_many(Some(list))).cloned().collect();
        Ok(Some(values).filter(|values| values.iter().any(|value| !value.is_null())))
    }

    /// What a value that is not NULL must pass so as not to count as missing.
    pub fn not_missing(&mut self) -> Result<Vec<ValueTest>, Skip> {
        let mut tests = Vec::from_iter(self.listed("missing_values")?.map(ValueTest::NoneOf));
        tests.extend(self.not_in_form("missing")?);
        Ok(tests)
    }

    /// What a value that is not missing must pass.
    pub fn valid(&mut self) -> Result<Vec<ValueTest>, Skip> {
        let keys = self.keys;
        let mut tests = Vec::from_iter(self.listed("valid_values")?.map(ValueTest::OneOf));
        tests.extend(self.listed("invalid_values")?.map(ValueTest::NoneOf));
        for (key, end) in [("valid_min", End::AtLeast), ("valid_max", End::AtMost)] {
            match keys.get(key) {
                Some(bound) if bound.mentions("${") => return skip("its bound is a variable, which stipule lacks"),
                Some(_) if self.has_named_format() => {
                    return skip("it reads numbers out of texts in one of Soda's formats");
                }
                bound => tests.extend(bound.map(|bound| ValueTest::Bound(end, bound.clone()))),
            }
        }
        let lengths = [
            ("valid_length", End::AtLeast),
            ("valid_length", End::AtMost),
            ("valid_min_length", End::AtLeast),
            ("valid_max_length", End::AtMost),
        ];
        tests.extend(lengths.into_iter().filter_map(|(key, end)| Some(ValueTest::Length(end, keys.get(key)?.clone()))));
        tests.extend(self.in_form("valid")?);
        tests.extend(self.not_in_form("invalid")?);
        Ok(tests)
    }

    pub fn has_named_format(&self) -> bool {
        self.language == Language::SodaCl && self.keys.has("valid_format")
    }

    /// What `PREFIX_regex` and `PREFIX_format` ask of a text.
    fn in_form(&self, prefix: &str) -> Result<Vec<ValueTest>, Skip> {
        let format_key = format!("{prefix}_format");
        let own = self.keys.within(&format_key);
        own.descriptive(&["name"]);
        let mut tests = Vec::new();
        for regex in [self.keys.get(&format!("{prefix}_regex")), own.get("regex")].into_iter().flatten() {
            if regex.mentions("${") {
                return skip("its regex holds a variable, which stipule does not have");
            }
            tests.push(ValueTest::Pattern(ecma_pattern(regex, RegexDialect::Database, "")?));
        }
        tests.extend(self.keys.text(&format_key).map(named_format).transpose()?);
        Ok(tests)
    }

    fn not_in_form(&mut self, prefix: &str) -> Result<Vec<ValueTest>, Skip> {
        let tests = self.in_form(prefix)?.into_iter();
        tests.map(|test| Ok(ValueTest::Sql(format!("NOT {}", self.table.condition(self.column, &[test])?)))).collect()
    }
}

/// Soda's formats are narrower or wider than stipule's of the same names.
fn named_format(name: &str) -> Result<ValueTest, Skip> {
    let (sign, number) = match name.strip_prefix("positive ") {
        Some(number) => (r"\+?", number),
        None => ("[-+]?", name),
    };
    let (kind, mark) = number.split_once(' ').unwrap_or((number, ""));
    let decimal = |mark: &str| format!(r"(\d*{mark})?\d+");
    let digits = match mark {
        "" => Some(decimal("[.,]")),
        "point" => Some(decimal(r"\.")),
        "comma" => Some(decimal(",")),
        _ => None,
    };
    Ok(ValueTest::FormatLike(match (name, kind, digits) {
        ("uuid", ..) => return Ok(ValueTest::Format("uuid")),
        ("ipv6 address", ..) => return Ok(ValueTest::Format("ipv6")),
        ("ip address" | "ipv4 address", ..) => r"^\d{1,3}(\.\d{1,3}){3}$".into(),
        ("email", ..) => r"^[\wÀ-ȳ.%+-]+@[\wÀ-ȳ.%-]+\.[A-Za-z]{2,4}$".into(),
        (_, "integer", _) if mark.is_empty() => format!(r"^ *{sign} *\d+ *$"),
        (_, "decimal", Some(digits)) => format!("^ *{sign} *{digits} *$"),
        (_, "percentage", Some(digits)) => format!("^ *{sign} *{digits} *% *$"),
        _ => return skip(format!("the format {} is Soda's own: give a regex in its place", crate::read::quoted(name))),
    }))
}

//! What SHOW and `current_setting` give. Only `application_name` can be changed.

use std::collections::BTreeMap;

use pgwire::messages::startup::ParameterStatus;
use stipule_decode::Micros;
use stipule_monitor::text::one_line;

use super::Error;

pub const DATABASE: &str = "stipule";
/// In the order of `search_path`.
pub const SCHEMAS: [&str; 2] = ["public", "monitor"];
const VERSION: &str = concat!("15.0 (stipule ", env!("CARGO_PKG_VERSION"), ")");

/// A client is told these when it connects.
const REPORTED: [(&str, &str); 10] = [
    ("server_version", VERSION),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
    ("default_transaction_read_only", "on"),
    ("is_superuser", "off"),
];
const OTHERS: [(&str, &str); 25] = [
    ("server_version_num", "150000"),
    ("search_path", "public, monitor"),
    ("transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("max_identifier_length", "63"),
    ("max_index_keys", "32"),
    ("block_size", "8192"),
    ("default_transaction_isolation", "read committed"),
    ("in_hot_standby", "off"),
    ("jit", "off"),
    ("lc_collate", "C"),
    ("lc_ctype", "C"),
    ("lc_messages", "C"),
    ("lc_monetary", "C"),
    ("lc_numeric", "C"),
    ("lc_time", "C"),
    ("default_table_access_method", "heap"),
    ("default_tablespace", ""),
    ("max_function_args", "100"),
    ("max_prepared_transactions", "0"),
    ("array_nulls", "on"),
    ("backslash_quote", "safe_encoding"),
    ("row_security", "on"),
];

pub struct Settings {
    pub user: String,
    application: String,
    /// When the port was opened.
    pub started_at: Micros,
}

impl Settings {
    pub fn new(startup: &BTreeMap<String, String>, started_at: Micros) -> Self {
        let given = |name| one_line(startup.get(name).map_or("", String::as_str), 63);
        Self { user: given("user"), application: given("application_name"), started_at }
    }

    pub fn reported(&self) -> impl Iterator<Item = ParameterStatus> {
        let all = REPORTED.into_iter().chain([("application_name", self.application.as_str())]);
        all.map(|(name, value)| ParameterStatus::new(name.into(), value.into()))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        REPORTED.into_iter().chain(OTHERS).chain([("application_name", self.application.as_str())])
    }

    pub fn get(&self, name: &str) -> Result<&str, Error> {
        let found = self.all().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value).ok_or_else(|| Error::new("42704", format!("there is no setting `{name}`")))
    }

    /// Gives a notice if the client does not get what it asks for.
    pub fn set(&mut self, name: &str, value: &str) -> Option<String> {
        match (name, self.get(name)) {
            ("application_name", _) => self.application = one_line(value, 63),
            // Doubles always have all their digits, which is what drivers ask for with this.
            ("extra_float_digits", _) => {}
            (_, Ok(fixed)) if fixed.to_lowercase().starts_with(&value.to_lowercase()) || value == "default" => {}
            (_, Ok(fixed)) => return Some(format!("{name} stays {fixed}")),
            (_, Err(_)) => return Some(format!("setting {name} has no effect")),
        }
        None
    }

    /// The value of one of PostgreSQL's functions that tell of the session.
    pub fn function(&self, name: &str) -> Option<String> {
        match name {
            "version" => Some(format!("PostgreSQL {VERSION}")),
            "current_schema" => Some(SCHEMAS[0].into()),
            "current_database" | "current_catalog" => Some(DATABASE.into()),
            "current_user" | "session_user" => Some(self.user.clone()),
            _ => None,
        }
    }
}

//! Which system a file of SQL was written for.

use std::sync::LazyLock;

use regex::bytes::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    PostgreSql,
    /// MariaDB too.
    MySql,
    SqlServer,
    Oracle,
    Sqlite,
    Snowflake,
    BigQuery,
    ClickHouse,
    /// Spark and Databricks too.
    Hive,
    Flink,
    KsqlDb,
    /// The file has nothing that only one system writes.
    Other,
}

/// What the programs that dump a database write at the top of the file.
const HEADERS: [(Dialect, &str); 3] = [
    (Dialect::PostgreSql, "-- postgresql database "),
    (Dialect::MySql, "-- mysql dump "),
    (Dialect::MySql, "-- mariadb dump "),
];

/// The first of these that a file has settles its dialect.
const SURE_SIGNS: [(Dialect, &str); 6] = [
    (
        Dialect::Snowflake,
        r"\btransient\s+table\b|\bmasking\s+policy\b|\bwith\s+tag\s*\(|\bvarchar\(16777216\)|\btimestamp_n?tz\(",
    ),
    (
        Dialect::KsqlDb,
        r"\bwith\s*\(([^;]*,)?\s*(kafka_topic|value_format)\s*=|\bcreate\s+stream\s+\S+\s*(\(|with\b|as\b)|\bcreate\s+(source|sink)\s+connector\s+(if\s+not\s+exists\s+)?\S+\s+with\b",
    ),
    // After ksqlDB, whose connectors have such options too.
    (
        Dialect::Flink,
        r"\bwith\s*\(([^;]*,)?\s*'(connector|connector\.type|(value\.)?format|topic|changelog\.mode)'\s*=|\bwatermark\s+for\b",
    ),
    (
        Dialect::ClickHouse,
        r"\bengine\s*=?\s*(\w*mergetree|kafka|distributed)\b|\b(nullable|lowcardinality)\(|\w\s+uint\d+\b",
    ),
    (Dialect::BigQuery, r"[\w`] +(int64|float64|bignumeric)\b|\boptions\s*\(\s*description\b"),
    (Dialect::Hive, r"\bstored\s+as\b|\btblproperties\b|\brow\s+format\s|\busing\s+(delta|parquet|iceberg|orc)\b"),
];

/// Failing those, the dialect with the most of these wins, and the earlier one in a tie.
const SIGNS: [(Dialect, &str); 5] = [
    (
        Dialect::PostgreSql,
        r#"[\w"] +((big|small)?serial|jsonb|timestamptz|bytea|citext)\b|\b(plpgsql|pg_catalog|search_path)\b|[\w')]::\w|\bcharacter varying\b|\bwithout time zone\b|\bowner to\b|\bas enum\b|\binherits\s*\(|\bpartition of\b|\bpublic\.|\bcreate (extension|domain)\b|\bfrom stdin\b"#,
    ),
    (
        Dialect::MySql,
        r"\bengine\s*=|\b(auto_increment|unsigned|mediumint|(tiny|medium|long)(text|blob))\b|/\*!|(?m)^delimiter\s|\bcharset\b|\b(table|exists)\s+`|\benum\s*\('|\bon update current_timestamp\b|\btinyint\(",
    ),
    (
        Dialect::SqlServer,
        r"(?m)^[ \t]*go[ \t]*$|\btable\s+\[|\]\.\[|\bdbo\b|\b(nonclustered|uniqueidentifier|datetime2)\b|\(max\)",
    ),
    (Dialect::Oracle, r"\b(n?varchar2|pctfree|sysdate)\b|\bnot null enable\b|[\w\x22] +number\("),
    (Dialect::Sqlite, r"\bprimary key autoincrement\b|(?m)^pragma\s|\bwithout rowid\b|\bsqlite_"),
];

struct Patterns {
    comment: Regex,
    string: Regex,
    sure_signs: [(Dialect, Regex); SURE_SIGNS.len()],
    signs: [(Dialect, Regex); SIGNS.len()],
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |pattern: &str| Regex::new(&format!("(?-u){pattern}")).expect("the pattern is a constant");
    Patterns {
        comment: compile(r"--.*|(?s)/\*[^!].*?\*/"),
        string: compile(r"'[^'\n]*'"),
        sure_signs: SURE_SIGNS.map(|(dialect, pattern)| (dialect, compile(pattern))),
        signs: SIGNS.map(|(dialect, pattern)| (dialect, compile(pattern))),
    }
});

/// The comments that open a file, in which a dump says where it is from.
pub(super) fn header(text: &str) -> impl Iterator<Item = &str> {
    let is_preamble = |line: &&str| line.is_empty() || line.starts_with("--") || line.starts_with("/*");
    text.lines().map(str::trim).take_while(is_preamble)
}

impl Dialect {
    /// The database that wrote this text, if it is a dump.
    pub(super) fn of_dump(text: &str) -> Option<Self> {
        header(text).find_map(|line| {
            let line = line.to_ascii_lowercase();
            HEADERS.iter().find(|(_, opening)| line.starts_with(opening)).map(|(dialect, _)| *dialect)
        })
    }

    pub(super) fn detect(text: &str) -> Self {
        if let Some(dialect) = Self::of_dump(text) {
            return dialect;
        }
        let lower = text.as_bytes().to_ascii_lowercase();
        let with_strings = PATTERNS.comment.replace_all(&lower, &b""[..]);
        let code = PATTERNS.string.replace_all(&with_strings, &b"''"[..]);
        // Only Flink is known by what its strings say.
        let shows = |(dialect, sign): &&(Self, Regex)| {
            sign.is_match(if *dialect == Self::Flink { &with_strings } else { &code })
        };
        if let Some((dialect, _)) = PATTERNS.sure_signs.iter().find(shows) {
            return *dialect;
        }
        let counts = PATTERNS.signs.iter().rev().map(|(dialect, signs)| (*dialect, signs.find_iter(&code).count()));
        let best = counts.filter(|(_, count)| *count > 0).max_by_key(|(_, count)| *count);
        best.map_or(Self::Other, |(dialect, _)| dialect)
    }

    /// The name that the database stores for one that was written without quotes.
    pub(super) fn fold(self, name: &str) -> String {
        match self {
            Self::PostgreSql => name.to_ascii_lowercase(),
            Self::Oracle => name.to_uppercase(),
            _ => name.into(),
        }
    }

    /// The schema of a table that names none.
    pub(super) fn default_schema(self) -> Option<&'static str> {
        match self {
            Self::PostgreSql => Some("public"),
            Self::SqlServer => Some("dbo"),
            _ => None,
        }
    }

    /// Whether `1 / 2` is a half, and not 0.
    pub(super) fn divides_exactly(self) -> bool {
        matches!(self, Self::MySql | Self::Oracle | Self::Snowflake | Self::BigQuery | Self::ClickHouse | Self::Hive)
    }

    /// Whether `CAST(0.6 AS integer)` is 1, and not 0.
    pub(super) fn rounds_casts(self) -> bool {
        matches!(self, Self::PostgreSql | Self::MySql | Self::Oracle | Self::Snowflake | Self::BigQuery | Self::Other)
    }

    pub(super) fn escapes_with_backslash(self) -> bool {
        matches!(self, Self::MySql | Self::Snowflake | Self::BigQuery | Self::ClickHouse | Self::Hive)
    }
}

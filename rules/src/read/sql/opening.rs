//! What the first words of a statement tell of it.

use super::Dialect;
use super::statement::Tokens;

/// The words that may stand between `CREATE` and what it creates.
pub(super) const MODIFIERS: &str = "OR REPLACE,OR ALTER,OR REFRESH,GLOBAL,LOCAL,PRIVATE,TEMPORARY,TEMP,UNLOGGED,FOREIGN,EXTERNAL,\
    TRANSIENT,VOLATILE,DYNAMIC,HYBRID,ICEBERG,TRANSACTIONAL,MANAGED,STREAMING,LIVE,VIRTUAL,CACHED,MEMORY,MULTISET,SET,\
    COLUMN,MATERIALIZED,SECURE,RECURSIVE,FORCE,NOFORCE,EDITIONABLE,NONEDITIONABLE,SQL SECURITY DEFINER,\
    SQL SECURITY INVOKER";

/// The statements that leave the definitions of tables as they are. So does any `CREATE`, `ALTER` or `DROP` of
/// something else.
pub(super) const IDLE: &str = "SET,UNSET,RESET,BEGIN,START,COMMIT,ROLLBACK,SAVEPOINT,END,GRANT,REVOKE,DENY,SECURITY LABEL,COMMENT,\
    CREATE,ALTER,DROP,REFRESH,ANALYZE,VACUUM,REINDEX,CLUSTER,OPTIMIZE,FLUSH,CHECKPOINT,PRAGMA,SHOW,DESCRIBE,EXPLAIN,PRINT,\
    DECLARE,DEFINE,IF,ELSE,TERMINATE,EXIT,QUIT,ADD JAR,LOAD,UNLOCK,LOCK,DEALLOCATE,WHENEVER,SPOOL";

/// Those that read and write rows. Beside stipule's own views, they are a mistake.
pub(super) const ON_ROWS: &str =
    "SELECT,WITH,INSERT,REPLACE,UPSERT,MERGE,UPDATE,DELETE,TRUNCATE,COPY,EXECUTE STATEMENT SET";

/// Whether a statement begins here although no semicolon ended the one at `start`, as SQL Server allows.
pub(super) fn starts_statement(start: &Tokens<'_>, next: &Tokens<'_>) -> bool {
    let is_sql_server = next.dialect() == Dialect::SqlServer;
    let is_definition = next.is_any(&["CREATE", "ALTER TABLE", "DROP TABLE"]);
    let is_other = is_sql_server && next.is_any(&["INSERT", "IF", "END", "EXEC", "EXECUTE", "PRINT", "GRANT", "USE"]);
    let starts_line = next.gap().contains('\n');
    let is_start = if is_definition { starts_line || is_sql_server } else { is_other && starts_line };
    if !is_start {
        return false;
    }
    let mut opening = start.tail();
    opening.eat_any(&["OR REPLACE", "OR ALTER"]);
    let has_body = opening.is_any(&["PROC", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "PACKAGE", "DEFINER", "TASK"]);
    !has_body && !start.is_any(&["GRANT", "REVOKE", "DENY", "SHOW"])
}

/// Whether a statement that is not run has the words of a definition, as a `DO` block or dynamic SQL may.
pub(super) fn may_define_tables(statement: &Tokens<'_>) -> bool {
    let text = statement.text().to_ascii_lowercase();
    let runs_code = statement.word().is_none()
        || statement.is_any(&["DO", "EXEC", "EXECUTE", "CALL", "PREPARE", "PERFORM", "RETURN"]);
    !runs_code
        || ["create table", "alter table", "alter type", "create unique", "sp_rename"]
            .iter()
            .any(|it| text.contains(it))
}

/// The first two words.
pub(super) fn opening(statement: &Tokens<'_>) -> String {
    let mut rest = statement.clone();
    let first = rest.take_token().text();
    let second = rest.word().map_or("", |word| &word.value);
    format!("{first} {second}").trim().into()
}

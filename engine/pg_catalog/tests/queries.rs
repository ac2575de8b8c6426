//! Each query in `queries.txt` must give the answer below it. A real PostgreSQL wrote those answers, for a database like
//! the one here: see `tests/system/catalog/run`.

use stipule_pg_catalog::{Answer, Column, Database, Error, Parameter, Relation, RelationKind, Statement, Type, Value};

fn relation(schema: &str, name: &str, kind: RelationKind, columns: &[(&str, Type, i32)]) -> Relation {
    let column = |&(name, kind, modifier): &(&str, Type, i32)| Column {
        name: name.into(),
        kind,
        modifier,
        is_nullable: true,
        comment: (name == "price").then(|| "Without tax".into()),
    };
    Relation {
        schema: schema.into(),
        name: name.into(),
        kind,
        comment: (name == "Bob's \"list\"").then(|| "It's odd".into()),
        sql: None,
        row_count: 0,
        size_bytes: 0,
        columns: columns.iter().map(column).collect(),
    }
}

fn database() -> Database {
    let orders =
        [("id", Type::INT8, -1), ("price", Type::NUMERIC, (10 << 16 | 2) + 4), ("tags", Type::TEXT.array(), -1)];
    Database {
        name: "postgres".into(),
        user: "postgres".into(),
        schemas: vec!["public".into(), "monitor".into()],
        relations: vec![
            relation("public", "orders", RelationKind::Table, &orders),
            relation("public", "Bob's \"list\"", RelationKind::Table, &[("At", Type::TIMESTAMPTZ, -1)]),
            relation("monitor", "orders", RelationKind::View, &[("n", Type::INT4, -1)]),
            relation("monitor", "slos", RelationKind::View, &[("slo", Type::TEXT, -1), ("ok", Type::BOOL, -1)]),
        ],
        ..Database::default()
    }
}

fn run(sql: &str) -> Result<Answer, Error> {
    Statement::parse(sql)?.unwrap_or_else(|| panic!("not a catalog query: {sql}")).run(&database(), &[])
}

fn printed(answer: &Answer) -> String {
    let heading = answer.columns.iter().map(|(name, kind)| format!("{name}:{}", kind.oid())).collect();
    let cell = |value: &Value| if value.is_null() { "NULL".into() } else { value.to_string() };
    let rows = answer.rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>());
    [heading].into_iter().chain(rows).map(|cells| cells.join("|")).collect::<Vec<_>>().join("\n")
}

#[test]
fn queries_give_what_postgres_gives() {
    let mut faults = Vec::new();
    for case in include_str!("queries.txt").trim_end().split("\n\n") {
        let (sql, expected) = case.split_once("\n----\n").unwrap();
        let found = run(sql).map_or_else(|error| error.to_string(), |answer| printed(&answer));
        if found != expected {
            faults.push(format!("{sql}\nexpected:\n{expected}\nfound:\n{found}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn every_system_table_can_be_read() {
    let listed = "SELECT oid::regclass::text, relnatts FROM pg_class WHERE relnamespace::regnamespace::text ~ '_'";
    let tables = run(listed).unwrap().rows;
    assert!(tables.len() > 200);
    for table in tables {
        let answer = run(&format!("SELECT * FROM {}", table[0])).unwrap();
        assert_eq!(Value::from(answer.columns.len()), table[1]);
    }
}

#[test]
fn a_mistake_is_an_error_that_names_it() {
    for (sql, expected) in [
        ("SELECT relnam FROM pg_class", "there is no column `relnam`"),
        ("SELECT oid FROM pg_class, pg_type", "the column `oid` is ambiguous"),
        ("SELECT 1 FROM pg_catalog.pg_klass", "there is no table or view `pg_catalog.pg_klass`"),
        ("SELECT 'nothing'::regclass", "there is no table or view `nothing`"),
        ("SELECT 1 FROM pg_class JOIN slos ON true", "cannot also read `slos`"),
        ("SELECT soundex(relname) FROM pg_class", "`soundex` is not supported"),
        ("SELECT (SELECT oid FROM pg_class)", "more than one row"),
        ("SELECT 1 FROM pg_class WHERE count(*) > 1", "`count` is not allowed"),
        ("SELECT 1 FROM pg_class WHERE relname ~ '('", "invalid regular expression"),
        ("SELECT 1 FROM pg_class WHERE oid = 'x'", "`x` is not a valid oid"),
        ("SELECT 1 UNION SELECT 1, 2", "number of columns"),
        ("SELECT relpages / 0 FROM pg_class", "division by zero"),
        ("SELECT 9223372036854775807 + 1", "out of range"),
        ("SELECT left('a')", "argument 2 of `left` must be an integer"),
        ("SELECT ARRAY[ARRAY[1]]", "an array of arrays is not supported"),
        ("SELECT $2", "no value was given for the parameter $2"),
    ] {
        let found = run(sql).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(found.contains(expected), "{sql}: {found}");
    }
}

#[test]
fn an_unknown_function_is_no_error_until_a_row_needs_it() {
    let sql = "SELECT (SELECT soundex(conname) FROM pg_constraint WHERE conrelid = c.oid) FROM pg_class c LIMIT 1";
    assert_eq!(run(sql).unwrap().rows, [[Value::Null]]);
}

#[test]
fn a_query_on_data_is_left_to_the_engine() {
    for sql in ["SELECT oid FROM orders", "SELECT 1 FROM information_schema.tables, slos", "DELETE FROM pg_class"] {
        assert!(Statement::parse(sql).unwrap().is_none(), "{sql}");
    }
}

#[test]
fn a_parameter_takes_the_type_of_its_place() {
    let sql = "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND attnum = ANY($2) LIMIT $3";
    let statement = Statement::parse(sql).unwrap().unwrap();
    assert_eq!(statement.describe(&database(), &[]).unwrap().parameters, [Type::TEXT, Type::INT2.array(), Type::INT8]);
    let parameters = ["orders", "{2,3}", "1"].map(|text| Parameter { value: text.into(), kind: None });
    assert_eq!(statement.run(&database(), &parameters).unwrap().rows, [[Value::from("price")]]);
}

#[test]
fn a_relation_keeps_its_id_when_others_go() {
    let sql = "SELECT 'slos'::regclass::oid";
    let mut fewer = database();
    fewer.relations.remove(0);
    assert_eq!(Statement::parse(sql).unwrap().unwrap().run(&fewer, &[]).unwrap().rows, run(sql).unwrap().rows);
}

//! SQL that was written for a warehouse, made to run on the contract's stream.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, TableFactor, Visit, VisitMut,
    VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError, ParserOptions};
use sqlparser::tokenizer::Token;

use super::operand::column_name;
use super::reading::Reading;
use super::sql_text::identifier;
use super::untyped::JsonRewriter;
use super::{Check, Skip, TableDefinition, check_functions, skip};
use crate::read::quoted;
use crate::{FieldType, RuleKind};

/// Dropping a tree recurses as deep as its longest chain of operators.
const MAX_SQL_BYTES: usize = 16_384;

const TABLE_PLACEHOLDERS: [&str; 6] = ["object", "table", "model", "batch", "this", "dataset"];
const COLUMN_PLACEHOLDERS: [&str; 3] = ["property", "column", "field"];

/// The words that look like columns, but whose values a database supplies.
const PSEUDOCOLUMNS: &str = "sysdate systimestamp localtime localtimestamp current_time current_datetime utc_date \
    utc_time utc_timestamp dbtimezone sessiontimezone current_user session_user system_user current_role \
    current_schema current_catalog current_database rownum rowid ora_rowscn ctid _partitiondate _partitiontime";

impl TableDefinition {
    /// An expression over one row, or over all if it aggregates.
    pub fn expression(&mut self, sql: &str, column: Option<&str>) -> Result<String, Skip> {
        self.expression_as(sql, column, Reading::Boolean)
    }

    /// The same, where the result is read in some way if it has no type.
    pub fn expression_as(&mut self, sql: &str, column: Option<&str>, reading: Reading) -> Result<String, Skip> {
        let mut expression = parse(&self.fill(sql, column)?, |parser| parser.parse_expr())?;
        self.adapt(&mut expression, Some(reading))?;
        Ok(expression.to_string())
    }

    /// Narrows the check to the rows that meet a condition, if there is one.
    pub fn filter(&mut self, check: &mut Check, condition: Option<&str>) -> Result<(), Skip> {
        if let Some(condition) = condition {
            check.only_where(self.expression(condition, None)?);
        }
        Ok(())
    }

    /// The one value of a query must meet the threshold.
    pub fn query_value(&mut self, check: &Check, sql: &str, column: Option<&str>) -> Result<(), Skip> {
        let query = self.query(sql, column)?;
        // A query chooses its rows and gives its percentage itself.
        let mut check = Check { filter: None, ..check.clone() };
        check.threshold.percent = false;
        let Some(([SelectItem::UnnamedExpr(call) | SelectItem::ExprWithAlias { expr: call, .. }], filter)) =
            self.plain_select(&query).filter(|(items, _)| items.iter().all(is_call))
        else {
            self.measure_query(&check, &query.to_string());
            return Ok(());
        };
        let value = call.to_string();
        let counts_rows = matches!(value.to_lowercase().as_str(), "count(*)" | "count(1)");
        match filter {
            Some(fails) if counts_rows && check.threshold.allows_zero() => self.failing_rows(&check, &fails),
            filter => {
                check.filter = filter;
                if counts_rows { self.row_count(&check) } else { self.measure(&check, &value) }
            }
        }
    }

    /// Each row of a query is a failing one.
    pub fn query_rows(&mut self, check: &Check, sql: &str) -> Result<(), Skip> {
        let query = self.query(sql, None)?;
        match self.plain_select(&query) {
            Some((items, Some(fails))) if items.iter().all(is_column) => {
                return self.failing_rows(&Check { filter: None, ..check.clone() }, &fails);
            }
            _ if check.threshold.percent => return skip("the rows of a query are no percentage"),
            _ if check.threshold.allows_no_row() => {
                self.add_rule(check, RuleKind::Query { query: query.to_string(), windowed: true }, None);
            }
            _ => {
                let count = format!("SELECT count(*) FROM ({query}) AS failing");
                self.measure_query(check, &count);
            }
        }
        Ok(())
    }

    /// Counts the rows for which a condition that is ready to run is true.
    pub fn failing_rows(&mut self, check: &Check, fails: &str) -> Result<(), Skip> {
        self.rows(check, &format!("NOT ({fails})"))
    }

    fn query(&mut self, sql: &str, column: Option<&str>) -> Result<Box<Query>, Skip> {
        let mut query = parse(&self.fill(sql, column)?, |parser| parser.parse_query())?;
        self.adapt(&mut query, None)?;
        Ok(query)
    }

    /// The items and the filter of `SELECT items FROM this [WHERE filter]`.
    fn plain_select<'q>(&self, query: &'q Query) -> Option<(&'q [SelectItem], Option<String>)> {
        let SetExpr::Select(select) = &*query.body else { return None };
        let items: Vec<_> = select.projection.iter().map(SelectItem::to_string).collect();
        let filter = select.selection.as_ref().map(Expr::to_string);
        let clause = filter.as_ref().map_or_else(String::new, |filter| format!(" WHERE {filter}"));
        let whole = query.to_string();
        let is_plain = whole == format!("SELECT {} FROM {}{clause}", items.join(", "), self.relation());
        (is_plain && whole.matches("SELECT ").count() == 1).then_some((&select.projection, filter))
    }

    /// Replaces `{object}`, `${column}` and their like.
    fn fill(&mut self, sql: &str, column: Option<&str>) -> Result<String, Skip> {
        let mut sql = sql.trim().trim_end_matches(';').replace("${schema}.", "").replace("{schema}.", "");
        let column = column.filter(|_| sql.contains('{')).map(|column| self.column(column)).transpose()?;
        let relation = self.relation();
        let tables = TABLE_PLACEHOLDERS.iter().map(|name| (name, &relation));
        for (name, value) in
            tables.chain(column.iter().flat_map(|column| COLUMN_PLACEHOLDERS.iter().map(move |name| (name, column))))
        {
            for written in ["{{ # }}", "\"${#}\"", "\"{#}\"", "${#}", "{#}"] {
                sql = sql.replace(&written.replace('#', name), value);
            }
        }
        if sql.contains("{{") || sql.contains("{%") || sql.contains("${") {
            return skip("its SQL is a template, whose variables stipule does not have");
        }
        Ok(sql)
    }

    /// Points the SQL at the stream, declares its columns, and has it read the values of those that are `json`.
    fn adapt(&mut self, tree: &mut (impl Visit + VisitMut), wanted: Option<Reading>) -> Result<(), Skip> {
        check_functions(tree)?;
        let mut found = ForeignSqlAdapter {
            table: self,
            own_names: HashSet::new(),
            mentioned: Vec::new(),
            renamed: Vec::new(),
            table_aliases: HashSet::new(),
            qualifiers: Vec::new(),
        };
        if let ControlFlow::Break(refusal) = VisitMut::visit(tree, &mut found) {
            return Err(refusal);
        }
        let ForeignSqlAdapter { own_names, mut mentioned, renamed, table_aliases, qualifiers, .. } = found;
        let is_table = |name: &str| own_names.contains(name) || table_aliases.contains(name);
        if let Some(name) = qualifiers.iter().find(|name| !is_table(&name.to_lowercase())) {
            return skip(format!("its SQL reads a part of {}, which is no declared column or table", quoted(name)));
        }
        mentioned.retain(|name| !own_names.contains(&name.to_lowercase()) || self.columns.contains_key(name));
        let mut columns = HashMap::new();
        for name in &mentioned {
            self.settle_type(name)?;
            columns.extend(Reading::of_type(&self.declared(name)?.kind).map(|reading| (name.to_lowercase(), reading)));
        }
        // Inner queries were visited last.
        for (alias, column) in renamed.into_iter().rev() {
            if let Some(reading) = columns.get(&column).copied() {
                columns.insert(alias, reading);
            }
        }
        if !self.is_translated {
            self.divide_exactly(tree);
            self.round_casts(tree);
        }
        if columns.values().any(|reading| *reading == Reading::Json) {
            JsonRewriter { columns, depth: 0 }.tree(tree, wanted)?;
        }
        Ok(())
    }
}

fn is_call(item: &SelectItem) -> bool {
    matches!(
        item,
        SelectItem::UnnamedExpr(Expr::Function(_)) | SelectItem::ExprWithAlias { expr: Expr::Function(_), .. }
    )
}

fn is_column(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::UnnamedExpr(Expr::Identifier(_)))
}

fn parse<T>(sql: &str, part: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>) -> Result<T, Skip> {
    if sql.len() > MAX_SQL_BYTES {
        return skip(format!("its SQL is longer than {MAX_SQL_BYTES} bytes"));
    }
    // Quotes that stay escaped are written back exactly.
    let parser = Parser::new(&GenericDialect).with_options(ParserOptions::new().with_unescape(false));
    let parsed = parser.try_with_sql(sql).and_then(|mut parser| {
        let tree = part(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| tree)
    });
    parsed.map_err(|error| Skip(format!("its SQL is in a dialect that stipule does not read ({error})")))
}

struct ForeignSqlAdapter<'t> {
    table: &'t TableDefinition,
    /// The names that the SQL itself gives to tables and values, in lower case.
    own_names: HashSet<String>,
    /// Each name that may be a column.
    mentioned: Vec<String>,
    /// Each alias of a plain column with that column, in lower case.
    renamed: Vec<(String, String)>,
    /// In lower case.
    table_aliases: HashSet<String>,
    /// Each `a` of an `a.b` that is neither the table nor one of its columns.
    qualifiers: Vec<String>,
}

impl VisitorMut for ForeignSqlAdapter<'_> {
    type Break = Skip;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Skip> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables).map(|table| &table.alias.name);
        self.own_names.extend(tables.map(|name| name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Skip> {
        for item in &select.projection {
            let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
            let alias = alias.value.to_lowercase();
            self.renamed.extend(column_name(expr).map(|column| (alias.clone(), column.to_lowercase())));
            // In `lower(email) AS email`, the name is a column too.
            let sql = expr.to_string().to_lowercase();
            if !sql.contains(&format!("({alias})")) && sql != alias {
                self.own_names.insert(alias);
            }
        }
        if let Some(flag) = select.selection.take_if(|flag| column_name(flag).is_some_and(|name| self.is_untyped(name)))
        {
            select.selection = Some(Expr::IsTrue(Box::new(flag)));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Skip> {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } = factor
        {
            self.table_aliases.insert(alias.name.value.to_lowercase());
        }
        let TableFactor::Table { name, .. } = factor else { return ControlFlow::Continue(()) };
        let last = name.0.last().and_then(|part| part.as_ident()).map_or("", |part| &part.value);
        if self.table.is_called(last) || self.table.is_called(&name.to_string()) {
            *name = ObjectName::from(vec![Ident::new(self.table.relation())]);
        } else if !self.own_names.contains(&last.to_lowercase()) {
            return ControlFlow::Break(Skip(format!("its SQL reads another table, {}", quoted(&name.to_string()))));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Skip> {
        match expression {
            Expr::Identifier(name) if self.is_pseudocolumn(name) => {
                let name = quoted(&name.value);
                return ControlFlow::Break(Skip(format!("its SQL reads {name}, whose value only a database has")));
            }
            Expr::Identifier(name) => self.mention(name),
            Expr::CompoundIdentifier(parts) => match &mut parts[..] {
                [first, ..] if self.table.columns.contains_key(&first.value) => self.mention(first),
                [.., table, column] => {
                    if self.table.is_called(&table.value) {
                        *table = Ident::new(self.table.relation());
                    } else {
                        self.qualifiers.push(table.value.clone());
                    }
                    self.mention(column);
                }
                _ => {}
            },
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right }
            | Expr::Like { expr: left, pattern: right, .. } => self.refuse_quoted_text(left, [&**right])?,
            Expr::InList { expr, list, .. } => self.refuse_quoted_text(expr, list.iter())?,
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl ForeignSqlAdapter<'_> {
    fn mention(&mut self, name: &mut Ident) {
        let column = self.table.columns.get(&name.value).map(|at| &self.table.contract.fields[*at].name);
        self.mentioned.push(column.unwrap_or(&name.value).clone());
        if let Some(column) = column.filter(|column| **column != name.value) {
            *name = Ident::new(identifier(column));
        }
    }

    fn is_pseudocolumn(&self, name: &Ident) -> bool {
        let lower = name.value.to_lowercase();
        name.quote_style.is_none()
            && PSEUDOCOLUMNS.split(' ').any(|word| word == lower)
            && self.table.position(&name.value).is_none()
            && !self.own_names.contains(&lower)
    }

    fn is_untyped(&self, name: &str) -> bool {
        self.table.position(name).is_none_or(|at| self.table.contract.fields[at].kind == FieldType::Json)
    }

    /// In `status = "paid"`, MySQL and BigQuery see a text. Taken for a column, it would be NULL and pass every row.
    fn refuse_quoted_text<'e>(&self, subject: &Expr, others: impl IntoIterator<Item = &'e Expr>) -> ControlFlow<Skip> {
        let in_quotes =
            |expression: &Expr| matches!(expression, Expr::Identifier(name) if name.quote_style == Some('"'));
        let mut names = others.into_iter().filter(|other| in_quotes(other)).filter_map(column_name);
        match names.find(|name| self.table.position(name).is_none()) {
            Some(name) if !in_quotes(subject) => ControlFlow::Break(Skip(format!(
                "{} in double quotes is a text in some databases and a column in others",
                quoted(name)
            ))),
            _ => ControlFlow::Continue(()),
        }
    }
}

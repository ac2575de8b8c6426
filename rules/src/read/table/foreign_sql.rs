//! SQL that was written for a warehouse, made to run on the contract's stream.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query,
    SelectItem, SetExpr, TableFactor, Value, Visit, VisitMut, VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError, ParserOptions};
use sqlparser::tokenizer::Token;

use super::sql_text::identifier;
use super::{Check, Skip, TableDefinition, check_functions, skip};
use crate::read::quoted;
use crate::{FieldType, RuleKind};

/// Dropping a tree recurses as deep as its longest chain of operators.
const MAX_SQL_BYTES: usize = 16_384;

const TABLE_PLACEHOLDERS: [&str; 6] = ["object", "table", "model", "batch", "this", "dataset"];
const COLUMN_PLACEHOLDERS: [&str; 3] = ["property", "column", "field"];
const OF_NUMBERS: [&str; 9] = ["sum", "avg", "median", "stddev", "variance", "abs", "round", "floor", "ceil"];
const OF_TEXT: [&str; 7] =
    ["length", "char_length", "character_length", "lower", "upper", "regexp_like", "starts_with"];

impl TableDefinition {
    /// An expression over one row, or over all if it aggregates.
    pub fn expression(&mut self, sql: &str, column: Option<&str>) -> Result<String, Skip> {
        let mut expression = parse(&self.fill(sql, column)?, |parser| parser.parse_expr())?;
        self.adapt(&mut expression)?;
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
        let Some((value, filter)) = self.plain_select(&query) else {
            self.measure_query(check, &query.to_string());
            return Ok(());
        };
        let mut check = check.clone();
        // A query gives its percentage itself.
        check.threshold.percent = false;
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
            Some((value, Some(fails))) if value == "*" => return self.failing_rows(check, &fails),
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
        self.adapt(&mut query)?;
        Ok(query)
    }

    /// The value and the filter of `SELECT value FROM this [WHERE filter]`, where the value is `*` or a call.
    fn plain_select(&self, query: &Query) -> Option<(String, Option<String>)> {
        let SetExpr::Select(select) = &*query.body else { return None };
        let [item] = &select.projection[..] else { return None };
        let filter = select.selection.as_ref().map(Expr::to_string);
        let clause = filter.as_ref().map_or_else(String::new, |filter| format!(" WHERE {filter}"));
        let whole = query.to_string();
        if whole != format!("SELECT {item} FROM {}{clause}", self.relation()) || whole.matches("SELECT ").count() > 1 {
            return None;
        }
        match item {
            SelectItem::Wildcard(_) => Some((item.to_string(), filter)),
            SelectItem::UnnamedExpr(call @ Expr::Function(_))
            | SelectItem::ExprWithAlias { expr: call @ Expr::Function(_), .. } => Some((call.to_string(), filter)),
            _ => None,
        }
    }

    /// Replaces `{object}`, `${column}` and their like.
    fn fill(&mut self, sql: &str, column: Option<&str>) -> Result<String, Skip> {
        let mut sql = sql.trim().trim_end_matches(';').replace("${schema}.", "").replace("{schema}.", "");
        let column = column.filter(|_| sql.contains('{')).map(|column| self.column(column, None)).transpose()?;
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

    /// Points the SQL at the stream, and makes sure that each column it computes on has a type.
    fn adapt(&mut self, tree: &mut (impl Visit + VisitMut)) -> Result<(), Skip> {
        check_functions(tree)?;
        let mut found =
            ForeignSqlAdapter { table: self, own_names: HashSet::new(), uses: Vec::new(), harmless: HashMap::new() };
        if let ControlFlow::Break(refusal) = VisitMut::visit(tree, &mut found) {
            return Err(refusal);
        }
        let ForeignSqlAdapter { own_names, mut uses, mut harmless, .. } = found;
        uses.retain(|(name, _)| !own_names.contains(&name.to_lowercase()) || self.columns.contains_key(name));
        for (name, implied) in &uses {
            self.field(name, implied.clone())?;
        }
        for (name, _) in uses.iter().filter(|(_, implied)| implied.is_none()) {
            let spare = harmless.entry(name.clone()).or_default();
            *spare -= 1;
            if *spare < 0 && self.field(name, None)?.kind == FieldType::Json {
                return skip(format!("its SQL computes on {}, whose type is not stated", quoted(name)));
            }
        }
        Ok(())
    }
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
    /// Each mention of a column, and again with a type wherever its use implies one.
    uses: Vec<(String, Option<FieldType>)>,
    /// How many mentions of each column work on a value of any type.
    harmless: HashMap<String, isize>,
}

impl VisitorMut for ForeignSqlAdapter<'_> {
    type Break = Skip;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Skip> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables).map(|table| &table.alias.name);
        let items = query.body.as_select().into_iter().flat_map(|select| &select.projection);
        let values = items.filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias),
            _ => None,
        });
        self.own_names.extend(tables.chain(values).map(|name| name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Skip> {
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
            Expr::Identifier(name) => self.mention(name),
            Expr::CompoundIdentifier(parts) => match &mut parts[..] {
                [first, ..] if self.table.columns.contains_key(&first.value) => self.mention(first),
                [.., table, column] => {
                    if self.table.is_called(&table.value) {
                        *table = Ident::new(self.table.relation());
                    }
                    self.mention(column);
                }
                _ => {}
            },
            other => self.note_types(other),
        }
        ControlFlow::Continue(())
    }
}

impl ForeignSqlAdapter<'_> {
    fn mention(&mut self, name: &mut Ident) {
        let column = self.table.columns.get(&name.value).map(|at| &self.table.contract.fields[*at].name);
        self.uses.push((column.unwrap_or(&name.value).clone(), None));
        if let Some(column) = column.filter(|column| **column != name.value) {
            *name = Ident::new(identifier(column));
        }
    }

    fn imply(&mut self, operand: &Expr, kind: Option<FieldType>) {
        if let Some((name, kind)) = column_name(operand).zip(kind) {
            self.uses.push((name.into(), Some(kind)));
        }
    }

    fn excuse(&mut self, operand: &Expr) {
        if let Some(name) = column_name(operand) {
            *self.harmless.entry(name.into()).or_default() += 1;
        }
    }

    fn note_types(&mut self, expression: &Expr) {
        match expression {
            Expr::IsNull(operand) | Expr::IsNotNull(operand) => self.excuse(operand),
            Expr::BinaryOp { left, op, right } => {
                let scales =
                    matches!(op, BinaryOperator::Multiply | BinaryOperator::Divide).then_some(FieldType::Double);
                self.imply(left, type_of(right).or(scales.clone()));
                self.imply(right, type_of(left).or(scales));
            }
            Expr::Between { expr, low, .. } => self.imply(expr, type_of(low)),
            Expr::InList { expr, list, .. } => self.imply(expr, list.first().and_then(type_of)),
            Expr::Like { expr, .. } | Expr::ILike { expr, .. } | Expr::Trim { expr, .. } => {
                self.imply(expr, Some(FieldType::String));
            }
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
                let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(first))) = list.args.first() else { return };
                match name.to_string().to_lowercase().as_str() {
                    "count" => self.excuse(first),
                    name if OF_NUMBERS.contains(&name) => self.imply(first, Some(FieldType::Double)),
                    name if OF_TEXT.contains(&name) => self.imply(first, Some(FieldType::String)),
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

fn column_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Identifier(name) => Some(&name.value),
        _ => None,
    }
}

/// The type of a value that is plain to see.
fn type_of(expression: &Expr) -> Option<FieldType> {
    match expression {
        Expr::Value(value) => match &value.value {
            Value::Number(..) => Some(FieldType::Double),
            Value::Boolean(_) => Some(FieldType::Boolean),
            Value::SingleQuotedString(_) => Some(FieldType::String),
            _ => None,
        },
        Expr::UnaryOp { expr, .. } if matches!(**expr, Expr::Value(_)) => type_of(expr),
        Expr::BinaryOp { op: BinaryOperator::Multiply | BinaryOperator::Divide, .. } => Some(FieldType::Double),
        _ => None,
    }
}

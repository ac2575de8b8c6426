//! `$1`, `$2` and so on. A value becomes a literal among the words of the query, so it can never be read as SQL.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::data::cells::type_name;
use crate::sql::{SqlError, Tokens};

/// As many as the Postgres protocol can carry.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// The value of a parameter, and its type if that is not the one that its literal would have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub(super) value: Value,
    pub(super) sql_type: Option<String>,
}

impl Parameter {
    /// Times are text in ISO 8601, and bytes are text in hexadecimal.
    pub fn new(value: Value, data_type: Option<&DataType>) -> Self {
        Self { value, sql_type: data_type.and_then(sql_type) }
    }

    pub(super) fn blank(data_type: DataType) -> Self {
        Self::new(Value::Null, Some(&data_type))
    }

    fn tokens(&self) -> Result<Vec<Token>, SqlError> {
        let mut tokens = Vec::new();
        let sql_type = self.sql_type.as_deref();
        // Some functions need their text to be a literal, and a cast could round a decimal.
        let cast = match sql_type {
            _ if self.value.is_null() => sql_type,
            Some("string") => None,
            Some(name) if name.starts_with("decimal") => self.value.is_i64().then_some("decimal(19,0)"),
            _ => sql_type,
        };
        tokens.extend(fixed(if cast.is_some() { "CAST(" } else { "(" }));
        literal(&self.value, sql_type.is_some_and(|name| name.starts_with("bytea")), &mut tokens)?;
        tokens.extend(fixed(&cast.map_or(")".into(), |name| format!("AS {name})"))));
        Ok(tokens)
    }
}

fn sql_type(data_type: &DataType) -> Option<String> {
    match (data_type, type_name(data_type).as_str()) {
        (DataType::List(item), _) => Some(sql_type(item.data_type())? + "[]"),
        (_, "bytes") => Some("bytea".into()),
        (_, "object" | "array" | "map" | "null" | "json") => None,
        (_, name) => Some(name.into()),
    }
}

/// The tokens of text that no user wrote.
fn fixed(sql: &str) -> impl Iterator<Item = Token> + use<> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_)))
}

fn literal(value: &Value, is_bytes: bool, tokens: &mut Vec<Token>) -> Result<(), SqlError> {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => tokens.extend(fixed(&value.to_string())),
        Value::String(text) if is_bytes => tokens.push(Token::HexStringLiteral(text.clone())),
        Value::String(text) => tokens.push(Token::SingleQuotedString(text.clone())),
        Value::Array(items) => {
            tokens.push(Token::LBracket);
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    tokens.push(Token::Comma);
                }
                literal(item, is_bytes, tokens)?;
            }
            tokens.push(Token::RBracket);
        }
        Value::Object(_) => return Err(SqlError::invalid("a parameter cannot be an object")),
    }
    Ok(())
}

/// The place of a parameter, from 0.
fn place(name: &str) -> Result<usize, SqlError> {
    let number = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok());
    let place = number.filter(|number| (1..=MAX_PARAMETERS).contains(number)).map(|number| number - 1);
    place.ok_or_else(|| SqlError::invalid(format!("there is no parameter {name}; they are written $1, $2 and so on")))
}

pub(super) fn bind(words: &mut Tokens, parameters: &[Parameter]) -> Result<(), SqlError> {
    words.fill(|name| {
        let missing = || SqlError::invalid(format!("no value was given for the parameter {name}"));
        parameters.get(place(name)?).ok_or_else(missing)?.tokens()
    })
}

/// The type of each parameter: as it was given, else as its place in the query tells, else text.
pub(super) fn types(
    words: &Tokens,
    given: &[Parameter],
    plan: impl Fn(&Tokens) -> Result<LogicalPlan, SqlError>,
) -> Result<Vec<DataType>, SqlError> {
    let mut words = words.clone();
    let mut types = vec![DataType::Utf8; given.len()];
    words.fill(|name| {
        let place = place(name)?;
        let open = Token::Placeholder(name.into());
        types.resize(types.len().max(place + 1), DataType::Utf8);
        let typed = given.get(place).and_then(|parameter| parameter.sql_type.as_ref());
        Ok(typed.map_or_else(|| vec![open], |name| fixed(&format!("CAST(${} AS {name})", place + 1)).collect()))
    })?;
    // What is wrong with a query that cannot be planned comes out when it is planned with these types.
    let Some(plan) = (!types.is_empty()).then(|| plan(&words).ok()).flatten() else { return Ok(types) };
    let mut learn = |name: &str, data_type: &DataType| {
        if let (Ok(place), Some(_)) = (place(name), sql_type(data_type)) {
            types[place] = data_type.clone();
        }
    };
    for (name, data_type) in plan.get_parameter_types().unwrap_or_default() {
        learn(&name, &data_type.unwrap_or(DataType::Null));
    }
    // DataFusion learns nothing from a cast, nor from `= ANY($1)`, which it plans as `array_has`.
    plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mut visit = |expr: &Expr| {
            let told = match expr {
                Expr::Cast(cast) => Some((&*cast.expr, cast.field.data_type().clone())),
                Expr::ScalarFunction(call) if call.name() == "array_has" => {
                    let item = call.args.last().and_then(|item| item.get_type(&schema).ok());
                    call.args.first().zip(item.map(|item| DataType::new_list(item, true)))
                }
                _ => None,
            };
            if let Some((Expr::Placeholder(placeholder), data_type)) = told {
                learn(&placeholder.id, &data_type);
            }
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut visit))
    })?;
    Ok(types)
}

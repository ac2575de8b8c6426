//! Calls of functions: ordinary ones, aggregates, windows and those that return sets.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments};

use super::expr::record;
use super::{Binder, Typed, known, last_name};
use crate::error::{Error, Result};
use crate::functions::{Aggregate, Function, Parameters, Returns, SetFunction};
use crate::plan::{AggregateCall, Computed, Expr, SetCall, SortKey, Window, WindowFunction};
use crate::types::Type;

impl Binder<'_> {
    pub(super) fn function(&mut self, call: &ast::Function) -> Result<Typed> {
        let name = last_name(&call.name);
        let list = match &call.args {
            FunctionArguments::Subquery(query) if name == "array" => return self.collected(query),
            FunctionArguments::Subquery(_) => return Err(Error::unsupported(call)),
            FunctionArguments::None => return Ok(self.call(&name, Vec::new())),
            FunctionArguments::List(list) => list,
        };
        if let Some(window) = &call.over {
            return self.window(call, list, window);
        }
        if let Some(function) = Aggregate::named(&name) {
            let (aggregate, kind) = self.aggregate(function, call, list)?;
            let computed = self.computing(&name)?;
            computed.aggregates.push(aggregate);
            return Ok(Typed::new(Expr::Column(computed.aggregate_slot, computed.aggregates.len() - 1), kind));
        }
        let arguments = self.arguments(&list.args)?;
        let Some(function) = SetFunction::named(&name) else { return Ok(self.call(&name, arguments)) };
        let (set, columns) = self.set_call(function, arguments);
        let kind = if let [(_, only)] = columns[..] { only } else { Type::RECORD };
        let computed = self.computing(&name)?;
        computed.sets.push(set);
        Ok(Typed::new(Expr::Column(computed.set_slot, computed.sets.len() - 1), kind))
    }

    /// The `*` of `count(*)` is no argument.
    pub(super) fn arguments(&mut self, all: &[FunctionArg]) -> Result<Vec<Typed>> {
        let mut arguments = Vec::new();
        for argument in all {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => arguments.push(self.expr(value)?),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {}
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => {
                    arguments.push(self.reference(&[last_name(table)])?);
                }
                other => return Err(Error::unsupported(other)),
            }
        }
        Ok(arguments)
    }

    pub(super) fn call_on<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Typed> {
        let arguments = self.exprs(arguments)?;
        Ok(self.call(name, arguments))
    }

    /// A function that gives one value for one row. One that is unknown fails only when a row needs it.
    pub(super) fn call(&mut self, name: &str, mut arguments: Vec<Typed>) -> Typed {
        match (name, Function::named(name), &arguments[..]) {
            (_, Some(function), _) => self.known_call(function, arguments),
            ("row", ..) => record(arguments),
            ("coalesce", ..) => {
                let (values, kind) = self.unify(arguments);
                Typed::new(Expr::Coalesce(values), kind)
            }
            ("pg_typeof", _, [value]) => Typed::literal(value.kind.oid(), Type::REGTYPE),
            (_, _, [_]) if let Some(kind) = Type::of_internal_name(name) => {
                Typed::new(self.convert(arguments.remove(0), kind), kind)
            }
            _ => {
                let error = Error::Unsupported(format!("the function or operator `{name}`"));
                Typed::new(Expr::Failing(error, arguments.into_iter().map(|it| it.expr).collect()), Type::UNKNOWN)
            }
        }
    }

    fn known_call(&mut self, function: &'static Function, arguments: Vec<Typed>) -> Typed {
        let (arguments, first) = match (function.parameters, <[Typed; 2]>::try_from(arguments)) {
            (Parameters::ArrayAndItem, Ok([array, item])) => {
                let (array, item) = self.unify_with_items(array, item);
                (vec![array.expr, item], array.kind)
            }
            (parameters, arguments) => {
                let arguments = arguments.map_or_else(|all| all, Vec::from);
                match parameters {
                    Parameters::Listed(kinds) => self.listed(arguments, kinds),
                    Parameters::Texts => {
                        (arguments.into_iter().map(|it| self.convert(it, Type::TEXT)).collect(), Type::TEXT)
                    }
                    Parameters::Alike | Parameters::ArrayAndItem => self.unify(arguments),
                }
            }
        };
        let kind = match function.returns {
            Returns::Fixed(kind) => kind,
            Returns::First => first,
        };
        Typed::new(Expr::Call(function, arguments).once(), kind)
    }

    /// Gives the arguments, and the type of the first.
    fn listed(&mut self, arguments: Vec<Typed>, kinds: &[Type]) -> (Vec<Expr>, Type) {
        let kind = |place: usize, own: Type| match (own, kinds.get(place)) {
            (Type::UNKNOWN, Some(listed)) => *listed,
            _ => known(own),
        };
        let first = arguments.first().map_or(Type::TEXT, |first| kind(0, first.kind));
        let mut converted = Vec::new();
        for (place, argument) in arguments.into_iter().enumerate() {
            let to = kind(place, argument.kind);
            converted.push(self.convert(argument, to));
        }
        (converted, first)
    }

    pub(super) fn set_call(
        &mut self,
        function: &'static SetFunction,
        arguments: Vec<Typed>,
    ) -> (SetCall, Vec<(&'static str, Type)>) {
        let (arguments, first) = self.listed(arguments, function.parameters);
        (SetCall::Set(function, arguments), function.columns(first))
    }

    fn computing(&mut self, function: &str) -> Result<&mut Computed> {
        let computed = self.computed.last_mut().and_then(Option::as_mut);
        computed.ok_or_else(|| Error::invalid(format!("`{function}` is not allowed in this part of a query")))
    }

    fn aggregate(
        &mut self,
        function: Aggregate,
        call: &ast::Function,
        list: &ast::FunctionArgumentList,
    ) -> Result<(AggregateCall, Type)> {
        // Only a window's arguments may hold aggregates.
        let is_plain = call.over.is_none();
        if is_plain {
            self.computed.push(None);
        }
        let arguments = self.arguments(&list.args)?;
        let (arguments, first) = self.listed(arguments, &[]);
        let filter = call.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        let order = match &list.clauses[..] {
            [] => Vec::new(),
            [FunctionArgumentClause::OrderBy(keys)] => self.input_order(keys)?,
            _ => return Err(Error::unsupported(call)),
        };
        if is_plain {
            self.computed.pop();
        }
        let is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        Ok((AggregateCall { function, arguments, is_distinct, filter, order }, function.returns(first)))
    }

    fn window(
        &mut self,
        call: &ast::Function,
        list: &ast::FunctionArgumentList,
        over: &ast::WindowType,
    ) -> Result<Typed> {
        let name = last_name(&call.name);
        let failing = || Typed::new(Expr::Failing(Error::unsupported(call), Vec::new()), Type::UNKNOWN);
        let ast::WindowType::WindowSpec(over @ ast::WindowSpec { window_name: None, window_frame: None, .. }) = over
        else {
            return Ok(failing());
        };
        let (function, kind) = match (name.as_str(), Aggregate::named(&name)) {
            ("row_number", _) => (WindowFunction::RowNumber, Type::INT8),
            ("rank", _) => (WindowFunction::Rank, Type::INT8),
            ("dense_rank", _) => (WindowFunction::DenseRank, Type::INT8),
            (_, Some(function)) => {
                let (aggregate, kind) = self.aggregate(function, call, list)?;
                (WindowFunction::Aggregate(aggregate), kind)
            }
            _ => return Ok(failing()),
        };
        let partition = self.exprs(&over.partition_by)?.into_iter().map(|key| key.expr).collect();
        let order = self.input_order(&over.order_by)?;
        let computed = self.computing(&name)?;
        computed.windows.push(Window { function, partition, order });
        Ok(Typed::new(Expr::Column(computed.window_slot, computed.windows.len() - 1), kind))
    }

    fn input_order(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        self.sort_keys(keys, |binder, key| Ok(binder.expr(key)?.expr))
    }
}

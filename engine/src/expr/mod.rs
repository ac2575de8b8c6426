//! Functions and scalar expressions.

pub(crate) mod cause;
pub(crate) mod function;
pub(crate) mod interval;
pub(crate) mod readable;
pub(crate) mod scalar;

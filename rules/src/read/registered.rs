//! A schema that comes from a registry, and not from a file.

use std::path::Path;
use std::rc::Rc;

use super::pii_tags::PiiPaths;
use super::{File, Loader, SubjectSchema, debezium, read_schema, validate};
use crate::{Contract, Envelope, Mistake, Place};

pub(super) fn file_of(subject: &str, schema: SubjectSchema) -> Result<File, Mistake> {
    let mut file = File::decode(Path::new(subject), schema.text.as_bytes())?;
    file.pii_paths = PiiPaths::new(&schema.tags);
    file.tags = schema.tags;
    file.rule_set = schema.rule_set;
    file.references = Some(Rc::new(schema.references));
    Ok(file)
}

/// As much as can be read of a schema, or of its record or message of this name.
pub(crate) fn read_registered(schema: &SubjectSchema, name: Option<&str>) -> Option<Contract> {
    let mut file = file_of("schema", schema.clone()).ok()?;
    file.wanted = name.map(str::to_owned);
    let mut loader = Loader { is_of_writer: true, ..Loader::default() };
    let mut contract = read_schema(&file, &Place::default(), &mut loader).into_iter().next()?;
    validate::contract(&mut contract, &mut loader);
    Some(contract)
}

/// The contract of a row, if the schema is that of Debezium's change events.
pub(crate) fn row_of_debezium(mut contract: Contract, envelope: Envelope) -> Contract {
    debezium::adopt(&mut contract, envelope);
    contract
}

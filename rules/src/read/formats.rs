//! The formats of contracts, and how one is told from another.

use super::{
    File, Loader, YamlNode, asyncapi, avro, confluent, datacontract, dbt, expectations, json_schema, native, odcs,
    protobuf, soda, sql, yaml,
};
use crate::{Contract, Level};

/// A format with a syntax of its own.
struct TextFormat {
    recognises: fn(&File) -> bool,
    read: fn(&File, &mut Loader) -> Vec<Contract>,
}

/// A format written in YAML or JSON.
struct TreeFormat {
    recognises: fn(&YamlNode, &File) -> bool,
    read: fn(&YamlNode, &File, &mut Loader) -> Vec<Contract>,
}

/// The first format that recognises a file reads it. These are asked before the file is parsed as YAML.
const TEXT_FORMATS: &[TextFormat] = &[
    TextFormat { recognises: dbt::recognises_project_file, read: dbt::read_project_file },
    TextFormat { recognises: sql::recognises, read: sql::read },
    TextFormat { recognises: avro::recognises_file, read: avro::read_file },
    TextFormat { recognises: protobuf::recognises, read: protobuf::read },
];

/// The first format that recognises a document reads it. Ours is the last.
const TREE_FORMATS: &[TreeFormat] = &[
    TreeFormat { recognises: asyncapi::recognises, read: asyncapi::read },
    TreeFormat { recognises: odcs::recognises, read: odcs::read },
    TreeFormat { recognises: datacontract::recognises, read: datacontract::read },
    TreeFormat { recognises: dbt::recognises, read: dbt::read },
    TreeFormat { recognises: soda::recognises, read: soda::read },
    TreeFormat { recognises: expectations::recognises, read: expectations::read },
    TreeFormat { recognises: avro::recognises, read: avro::read_alone },
    TreeFormat { recognises: json_schema::recognises, read: json_schema::read },
    TreeFormat { recognises: native::recognises, read: native::read },
];

/// The contracts of one document of a file.
pub(super) struct DocumentContracts {
    pub contracts: Vec<Contract>,
    pub failed: bool,
}

/// Reads each document of a file that is in a known format, and hands `unknown` each of the others.
pub(super) fn read(
    file: &File,
    loader: &mut Loader,
    unknown: impl Fn(Option<&YamlNode>, &mut Loader),
) -> Vec<DocumentContracts> {
    let start = loader.mistakes.len();
    if let Some(format) = TEXT_FORMATS.iter().find(|format| (format.recognises)(file)) {
        let mut contracts = (format.read)(file, loader);
        confluent::add_rules(&mut contracts, file, loader);
        return vec![DocumentContracts { contracts, failed: loader.failed_since(start) }];
    }
    let roots = yaml::parse(file, &mut loader.mistakes);
    let Some(roots) = loader.report(roots) else { return Vec::new() };
    if roots.is_empty() {
        unknown(None, loader);
    }
    let format_of = |root| TREE_FORMATS.iter().position(|format| (format.recognises)(root, file));
    if roots.iter().any(|root| format_of(root) == Some(TREE_FORMATS.len() - 1)) {
        // Other tools let a key repeat. Ours does not.
        for mistake in &mut loader.mistakes[start..] {
            mistake.level = Level::Error;
        }
    }
    let malformed = loader.failed_since(start);
    let parsed = loader.mistakes.len();
    let mut documents = Vec::new();
    for root in &roots {
        let start = loader.mistakes.len();
        match format_of(root) {
            Some(index) => {
                let mut contracts = (TREE_FORMATS[index].read)(root, file, loader);
                confluent::add_rules(&mut contracts, file, loader);
                documents.push(DocumentContracts { contracts, failed: malformed || loader.failed_since(start) });
            }
            None => unknown(Some(root), loader),
        }
    }
    let is_left_out = documents.len() == roots.len() && documents.iter().all(|document| document.contracts.is_empty());
    if is_left_out && !loader.in_schema {
        // Nothing depends on which of two values a key has. A file that uses this one reads it again.
        for mistake in &mut loader.mistakes[start..parsed] {
            mistake.level = Level::Warning;
        }
    }
    documents
}

//! Compiles a file with its imports.

use std::collections::HashSet;

use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};

use crate::built_in::{self, Import};
use crate::error::{CompileError, MAX_BRACKETS, MAX_FILES, Problem};
use crate::unread::{UnreadOption, remove_unresolved};
use crate::{descriptor, editions, features, tokens};

/// The numbers of the editions 2023 and 2024 in a descriptor.
const EDITIONS: [i32; 2] = [1000, 1001];

#[derive(Default)]
pub struct CompiledSchema {
    /// With the lines and comments of each definition. Each file follows those that it imports.
    pub pool: DescriptorPool,
    /// The imports that were not found, and that no field needs.
    pub missing_imports: Vec<MissingImport>,
    pub unread_options: Vec<UnreadOption>,
}

#[derive(Clone, Debug)]
pub struct MissingImport {
    pub importer: String,
    pub name: String,
}

/// Each text is a `.proto` file, or its descriptor in base64. `find` is given the name of a file and that of one of its
/// imports, and gives the import's text. An import that it does not find may be built in.
pub fn compile(
    name: &str,
    text: &str,
    find: &mut dyn FnMut(&str, &str) -> Option<String>,
) -> Result<CompiledSchema, CompileError> {
    let mut compiler = Compiler { find, open: Vec::new(), sought: HashSet::new(), out: CompiledSchema::default() };
    compiler.add(name, parse(name, text)?)?;
    // A later file may give another meaning to an option of an earlier one, and reading that option would then panic.
    let pool = DescriptorPool::decode(compiler.out.pool.encode_to_vec().as_slice());
    Ok(CompiledSchema { pool: pool.map_err(|error| CompileError::of_definition(name, error))?, ..compiler.out })
}

struct Compiler<'a> {
    find: &'a mut dyn FnMut(&str, &str) -> Option<String>,
    /// The files whose imports are being added.
    open: Vec<String>,
    sought: HashSet<String>,
    out: CompiledSchema,
}

impl Compiler<'_> {
    fn add(&mut self, name: &str, mut file: DynamicMessage) -> Result<(), CompileError> {
        self.open.push(name.to_owned());
        let mut first_missing = None;
        for import in descriptor::list(&file, "dependency").iter().filter_map(Value::as_str) {
            self.import(name, import)?;
            if self.out.pool.get_file_by_name(import).is_none() {
                self.out.missing_imports.push(MissingImport { importer: name.to_owned(), name: import.to_owned() });
                first_missing.get_or_insert(import.to_owned());
            }
        }
        self.open.pop();
        if !self.out.missing_imports.is_empty() {
            self.out.unread_options.extend(remove_unresolved(&mut file, &self.out.pool));
        }
        self.out.pool.decode_file_descriptor_proto(file.encode_to_vec().as_slice()).map_err(|error| match first_missing
        {
            Some(import) => CompileError::new(name, Problem::ImportNotFound(import)),
            None => CompileError::of_definition(name, error),
        })
    }

    fn import(&mut self, importer: &str, name: &str) -> Result<(), CompileError> {
        if self.open.iter().any(|open| open == name) {
            return Err(CompileError::new(importer, Problem::CircularImport(name.to_owned())));
        }
        if !self.sought.insert(name.to_owned()) {
            return Ok(());
        }
        if self.sought.len() > MAX_FILES {
            return Err(CompileError::new(importer, Problem::TooManyFiles));
        }
        let found = built_in::of_compiler(name).or_else(|| (self.find)(importer, name).map(Import::Text));
        match found.or_else(|| built_in::of_registries(name)) {
            Some(Import::Text(text)) => self.add(name, parse(name, &text)?),
            Some(Import::Descriptor(file)) => self.add(name, file),
            None => Ok(()),
        }
    }
}

fn parse(name: &str, text: &str) -> Result<DynamicMessage, CompileError> {
    let (mut file, is_of_edition) = match descriptor::from_base64(text) {
        Some(file) => {
            let edition =
                descriptor::number(&file, "edition").filter(|_| descriptor::text(&file, "syntax") == "editions");
            if let Some(unknown) = edition.filter(|edition| !EDITIONS.contains(edition)) {
                return Err(CompileError::new(name, Problem::UnknownEdition(format!("number {unknown}"))));
            }
            (file, edition.is_some())
        }
        None => parse_text(name, text)?,
    };
    file.set_field_by_name("name", Value::String(name.to_owned()));
    if is_of_edition {
        features::lower(&mut file).map_err(|problem| CompileError::new(name, problem))?;
    }
    Ok(file)
}

/// Also tells whether the file is of an edition.
fn parse_text(name: &str, text: &str) -> Result<(DynamicMessage, bool), CompileError> {
    let text = text.trim_start_matches('\u{feff}');
    let tokens = tokens::tokens(text);
    if let Some(offset) = tokens::too_deep(&tokens, MAX_BRACKETS) {
        return Err(CompileError::at(name, text, offset, Problem::TooDeep));
    }
    let edition = editions::stated(&tokens);
    if let Some(unknown) = edition.filter(|edition| !editions::is_known(*edition)) {
        let problem = Problem::UnknownEdition(unknown.text.chars().take(20).collect());
        return Err(CompileError::at(name, text, unknown.offset, problem));
    }
    let rewritten = edition.map(|_| editions::as_proto3(text, &tokens));
    let parsed = protox::file::File::from_source(name, rewritten.as_deref().unwrap_or(text));
    let parsed = parsed.map_err(|error| CompileError::of_syntax(name, error))?;
    let parsed = parsed.file_descriptor_proto();
    let mut file = DynamicMessage::new(parsed.descriptor());
    // A decoder of messages has a limit on depth, too.
    file.transcode_from(parsed).map_err(|_| CompileError::new(name, Problem::TooDeep))?;
    Ok((file, edition.is_some()))
}

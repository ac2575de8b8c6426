//! Compiles a `.proto` file with its imports, which are local files or the references of a registry subject.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{FileResolver, GoogleFileResolver};
use protox::prost::Message;

use super::built_in;
use crate::read::{File, Loader, quoted};
use crate::{Mistake, Place, ProtoFile};

const MAX_FILES: usize = 500;
/// The parser recurses at each brace.
const MAX_BRACES: usize = 100;
/// How many folders above a file its imports may start from.
const MAX_ROOT_HEIGHT: usize = 8;

pub(super) struct CompiledProto {
    /// With the lines and comments of each definition.
    pub pool: DescriptorPool,
    /// An encoded `FileDescriptorSet` without those.
    pub descriptors: Vec<u8>,
    pub files: Vec<ProtoFile>,
    /// The name of the file that was compiled.
    pub name: String,
    /// By the names under which they were imported.
    pub imported: HashMap<String, File>,
}

struct ParsedFiles(HashMap<String, protox::file::File>);

impl FileResolver for ParsedFiles {
    fn open_file(&self, name: &str) -> Result<protox::file::File, protox::Error> {
        match (self.0.get(name), built_in::source(name)) {
            (Some(file), _) => Ok(file.clone()),
            (None, Some(source)) => protox::file::File::from_source(name, &source),
            (None, None) => GoogleFileResolver::new().open_file(name),
        }
    }
}

pub(super) fn compile(root: &File, loader: &mut Loader) -> Result<CompiledProto, Mistake> {
    let name = format!("{}.proto", root.stem());
    let mut parsed = HashMap::new();
    let mut imported = HashMap::new();
    // An import may well have the name of the file itself, in another folder.
    let name = if root.text.contains(&format!("\"{name}\"")) { format!("_{name}") } else { name };
    let mut pending = vec![name.clone()];
    while let Some(next) = pending.pop() {
        let file = imported.get(&next).unwrap_or(root);
        let source = parse(&next, file)?;
        let mut found = Vec::new();
        for import in &source.file_descriptor_proto().dependency {
            if imported.contains_key(import) || GoogleFileResolver::new().open_file(import).is_ok() {
                continue;
            }
            let place = file.place_of(file.text.find(import.as_str()).unwrap_or(0));
            if imported.len() + found.len() >= MAX_FILES {
                return Err(Mistake::error(&place, format!("this schema imports more than {MAX_FILES} files")));
            }
            match find(import, root, file, &place, loader) {
                Err(_) if built_in::source(import).is_some() => {}
                outcome => found.push((import.clone(), outcome?)),
            }
        }
        pending.extend(found.iter().map(|(import, _)| import.clone()));
        imported.extend(found);
        parsed.insert(next, source);
    }
    let mut compiler = protox::Compiler::with_file_resolver(ParsedFiles(parsed));
    if let Err(error) = compiler.include_source_info(true).include_imports(true).open_file(&name) {
        return Err(mistake(&error, error.file().and_then(|name| imported.get(name)).unwrap_or(root)));
    }
    let mut set = compiler.file_descriptor_set();
    for file in &mut set.file {
        file.source_code_info = None;
    }
    let files = set.file.iter().filter_map(|file| {
        let text = imported.get(file.name()).or((file.name() == name).then_some(root))?.text.clone();
        Some(ProtoFile { name: file.name().to_owned(), text, imports: file.dependency.clone() })
    });
    Ok(CompiledProto {
        files: files.collect(),
        pool: compiler.descriptor_pool(),
        descriptors: set.encode_to_vec(),
        name,
        imported,
    })
}

/// Some of Confluent's clients register a file's descriptor in base64, and Apicurio gives it back so.
pub(super) fn descriptor(file: &File) -> Option<FileDescriptorProto> {
    let bytes = file.references.as_ref().and_then(|_| BASE64_STANDARD.decode(&file.text).ok())?;
    FileDescriptorProto::decode(&bytes[..]).ok().filter(|descriptor| descriptor.name.is_some())
}

fn parse(name: &str, file: &File) -> Result<protox::file::File, Mistake> {
    if let Some(descriptor) = descriptor(file) {
        let renamed = FileDescriptorProto { name: Some(name.into()), ..descriptor };
        return Ok(protox::file::File::from_file_descriptor_proto(renamed));
    }
    let mut depth = 0_usize;
    for (offset, brace) in file.text.match_indices(['{', '}']) {
        depth = if brace == "{" { depth + 1 } else { depth.saturating_sub(1) };
        if depth > MAX_BRACES {
            return Err(Mistake::error(
                &file.place_of(offset),
                format!("braces nest more than {MAX_BRACES} deep here"),
            ));
        }
    }
    protox::file::File::from_source(name, &file.text).map_err(|error| {
        match file.text.lines().position(|line| super::states(line, "edition")) {
            Some(index) => Mistake::error(&file.place(index + 1, 1), "Protobuf editions cannot be read")
                .with_hint("write the schema with `syntax = \"proto3\"` or `\"proto2\"`"),
            None => mistake(&error, file),
        }
    })
}

/// An import starts from the root of a tree of files, which is the contract's folder or one above it.
fn find(name: &str, root: &File, importer: &File, place: &Place, loader: &mut Loader) -> Result<File, Mistake> {
    let above = (0..=MAX_ROOT_HEIGHT).map(|height| (root, format!("{}{name}", "../".repeat(height))));
    let mut tries = above.chain([(importer, name.to_owned())]);
    tries.find_map(|(from, path)| loader.include(from, &path, place).ok()).ok_or_else(|| {
        let hint = match root.references {
            Some(_) => "register the schema together with its references",
            None => "an import is looked for from this file's folder, and from each folder above it",
        };
        Mistake::error(place, format!("the import {} was not found", quoted(name))).with_hint(hint)
    })
}

/// The compiler tells the line and column only in its `Debug` form, as `NAME:LINE:COLUMN: MESSAGE`.
fn mistake(error: &protox::Error, file: &File) -> Mistake {
    let detail = format!("{error:?}");
    let position = error.file().and_then(|name| detail.strip_prefix(name)).and_then(|rest| {
        let mut numbers = rest.split(':').skip(1).map(|number| number.parse().ok());
        Some(file.place(numbers.next()??, numbers.next()??))
    });
    Mistake::error(&position.unwrap_or_else(|| file.whole()), error.to_string())
}

//! Compiles a `.proto` file with its imports, which are local files or the references of a registry subject.

use std::collections::HashMap;

use stipule_protobuf::{CompileError, CompiledSchema, Problem};

use crate::read::{File, Loader, quoted};
use crate::{Mistake, Place, ProtoFile};

/// How many folders above a file its imports may start from.
const MAX_ROOT_HEIGHT: usize = 8;

pub(super) struct CompiledProto {
    pub schema: CompiledSchema,
    pub files: Vec<ProtoFile>,
    /// The name of the file that was compiled.
    pub name: String,
    /// By the names under which they were imported.
    pub imported: HashMap<String, File>,
}

pub(super) fn compile(root: &File, loader: &mut Loader) -> Result<CompiledProto, Mistake> {
    let name = format!("{}.proto", root.stem());
    // An import may well have the name of the file itself, in another folder.
    let name = if root.text.contains(&format!("\"{name}\"")) { format!("_{name}") } else { name };
    let mut imported = HashMap::<String, File>::new();
    let schema = stipule_protobuf::compile(&name, &root.text, &mut |importer, import| {
        let file = find(import, root, imported.get(importer).unwrap_or(root), loader)?;
        let text = file.text.clone();
        imported.insert(import.to_owned(), file);
        Some(text)
    });
    let file_of = |name: &str| imported.get(name).unwrap_or(root);
    let schema = schema.map_err(|error| mistake(&error, file_of(&error.file)))?;
    for missing in &schema.missing_imports {
        let importer = file_of(&missing.importer);
        let message = format!("the import {} was not found, so its options are not read", quoted(&missing.name));
        loader.warn(&place_of_import(importer, &missing.name), message, where_imports_are(importer));
    }
    let files = schema.pool.files().filter_map(|file| {
        let text = imported.get(file.name()).or((file.name() == name).then_some(root))?.text.clone();
        Some(ProtoFile { name: file.name().to_owned(), text, imports: file.file_descriptor_proto().dependency.clone() })
    });
    Ok(CompiledProto { files: files.collect(), schema, name, imported })
}

/// An import starts from the root of a tree of files, which is the contract's folder or one above it.
fn find(name: &str, root: &File, importer: &File, loader: &mut Loader) -> Option<File> {
    let place = place_of_import(importer, name);
    let above = (0..=MAX_ROOT_HEIGHT).map(|height| (root, format!("{}{name}", "../".repeat(height))));
    above.chain([(importer, name.to_owned())]).find_map(|(from, path)| loader.include(from, &path, &place).ok())
}

fn place_of_import(file: &File, name: &str) -> Place {
    file.place_of(file.text.find(name).unwrap_or(0))
}

fn where_imports_are(file: &File) -> &'static str {
    match file.references {
        Some(_) => "register the schema together with its references",
        None => "an import is looked for from this file's folder, and from each folder above it",
    }
}

fn mistake(error: &CompileError, file: &File) -> Mistake {
    let at = |place: &Place| Mistake::error(place, error.to_string());
    match (&error.problem, error.position) {
        (Problem::ImportNotFound(name), _) => at(&place_of_import(file, name)).with_hint(where_imports_are(file)),
        (Problem::CircularImport(name), _) => at(&place_of_import(file, name)),
        (_, Some((line, column))) => at(&file.place(line, column)),
        (_, None) => at(&file.whole()),
    }
}

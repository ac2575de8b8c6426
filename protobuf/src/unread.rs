//! Lets a file compile without an import that it needs only for options or services, as is usual for a file that was
//! taken out of its build.

use std::collections::HashSet;

use prost_reflect::prost_types::UninterpretedOption;
use prost_reflect::{DescriptorPool, DynamicMessage, Value};

use crate::descriptor::{each_definition, list, parts, take_options, text};

/// A custom option whose definition was not found.
#[derive(Clone, Debug)]
pub struct UnreadOption {
    /// The full name of the field, oneof or message that has it.
    pub owner: String,
    /// Such as `validate.rules`.
    pub name: String,
}

/// Removes the imports that are not in the pool, the services, and the options that nothing defines.
pub(crate) fn remove_unresolved(file: &mut DynamicMessage, pool: &DescriptorPool) -> Vec<UnreadOption> {
    remove_imports(file, pool);
    file.clear_field_by_name("service");
    let mut own = HashSet::new();
    each_definition(file, &text(file, "package"), &mut |definition, scope| {
        own.extend(parts(definition, "extension").map(|extension| format!("{scope}.{}", text(extension, "name"))));
    });
    let known = pool.all_extensions().map(|extension| extension.full_name().to_owned()).chain(own);
    // A name may leave out any number of the outer scopes.
    let endings = |name: String| {
        let starts = name.match_indices('.').map(|(dot, _)| dot + 1).chain([0]);
        starts.map(|start| name[start..].to_owned()).collect::<Vec<_>>()
    };
    let known: HashSet<_> = known.flat_map(endings).collect();
    let unknown_part = |option: &UninterpretedOption| {
        let extensions = option.name.iter().filter(|part| part.is_extension);
        extensions.map(|part| part.name_part.trim_start_matches('.').to_owned()).find(|name| !known.contains(name))
    };
    let mut unread = Vec::new();
    each_definition(file, &text(file, "package"), &mut |definition, owner| {
        let taken = take_options(definition, |option| unknown_part(option).is_some());
        let mut names: Vec<_> = taken.iter().filter_map(unknown_part).collect();
        names.dedup();
        unread.extend(names.into_iter().map(|name| UnreadOption { owner: owner.to_owned(), name }));
    });
    unread
}

fn remove_imports(file: &mut DynamicMessage, pool: &DescriptorPool) {
    let public = list(file, "public_dependency");
    let mut kept = Vec::new();
    let mut kept_public = Vec::new();
    for (import, index) in list(file, "dependency").into_iter().zip(0..) {
        if import.as_str().and_then(|name| pool.get_file_by_name(name)).is_none() {
            continue;
        }
        if public.contains(&Value::I32(index)) {
            kept_public.push(Value::I32(kept.len() as i32));
        }
        kept.push(import);
    }
    file.set_field_by_name("dependency", Value::List(kept));
    file.set_field_by_name("public_dependency", Value::List(kept_public));
    file.clear_field_by_name("weak_dependency");
}

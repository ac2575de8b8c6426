//! The settings of a dbt project, which describe no table.

use crate::Contract;
use crate::read::{File, Loader, quoted, yaml};

const SETTINGS: [&str; 6] = ["dbt_project", "packages", "package-lock", "dependencies", "profiles", "selectors"];

pub(in crate::read) fn recognises_project_file(file: &File) -> bool {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let has_key =
        |key: &str| file.text.lines().any(|line| line.strip_prefix(key).is_some_and(|it| it.starts_with(':')));
    match name.strip_suffix(".yml").filter(|stem| SETTINGS.contains(stem)) {
        Some("dbt_project") => true,
        Some("profiles") => file.text.contains("outputs:"),
        Some(_) => ["packages", "projects", "selectors"].into_iter().any(has_key),
        None => false,
    }
}

/// They hold no contract. The project's settings for all tests would change those of other files, so they are reported.
pub(in crate::read) fn read_project_file(file: &File, loader: &mut Loader) -> Vec<Contract> {
    const CHANGING: [&str; 7] = ["severity", "enabled", "where", "error_if", "warn_if", "fail_calc", "limit"];
    if file.stem() != "dbt_project" {
        return Vec::new();
    }
    let roots = yaml::parse(file, &mut Vec::new()).unwrap_or_default();
    let mut pending: Vec<_> =
        roots.iter().flat_map(|root| [root.get("data_tests"), root.get("tests")]).flatten().collect();
    while let Some(settings) = pending.pop() {
        for (name, key, value) in settings.entries() {
            if value.is_map() {
                pending.push(value);
            } else if CHANGING.contains(&name.trim_start_matches('+')) {
                let message = format!("the project's {} is not applied to its tests", quoted(name));
                loader.warn(&key.place, message, "state it in the `config` of each test");
            }
        }
    }
    Vec::new()
}

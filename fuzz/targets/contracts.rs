//! Any bytes, as a contract in any format: reading, telling the mistakes and compiling never panic.
#![no_main]

use std::sync::Arc;

use stipule_rules::{Horizon, LoadOptions, MemoryFiles};

const NAMES: [&str; 5] = ["c.yaml", "c.json", "c.sql", "c.avsc", "c.proto"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((form, text)) = input.split_first() else { return };
    let (name, mut options) = (NAMES[*form as usize % NAMES.len()], LoadOptions::default());
    options.files = Some(Arc::new(MemoryFiles::from_iter([(name, text)])));
    let loaded = stipule_rules::load(&[name.into()], &options);
    assert!(loaded.has_errors() || !loaded.contracts.is_empty() || !loaded.views.is_empty());
    assert!(loaded.mistakes.iter().all(|mistake| !mistake.to_string().contains('\u{1b}')));
    for contract in loaded.contracts.iter().chain(&loaded.broken) {
        assert!(!stipule_rules::compile(contract, &[contract], Horizon::default()).views.is_empty());
    }
});

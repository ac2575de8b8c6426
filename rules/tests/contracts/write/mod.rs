//! Writing contracts for other systems. The system tests give the same two contracts to each target's own parser.

use stipule_rules::{Contract, Target, write};

use crate::expected::assert_cases;
use crate::read::{load_first, rendered};

const ORDERS: &str = include_str!("orders.yaml");
const AWKWARD: &str = include_str!("awkward.yaml");

fn read(files: &[(&str, &str)]) -> Contract {
    let mut loaded = load_first(files);
    assert!(!loaded.has_errors(), "{}{}", rendered(&loaded), files[0].1);
    loaded.contracts.remove(0)
}

#[test]
fn each_target_says_what_it_leaves_out() {
    assert_cases("write/targets.txt", |files| {
        let contract = if files.len() > 1 { read(&files[1..]) } else { read(&[("orders.yaml", ORDERS)]) };
        let written = write(&contract, Target::named(files[0].0).unwrap());
        written.left_out.iter().fold(written.text, |text, line| format!("{text}left out: {line}\n"))
    });
}

#[test]
fn what_is_written_in_a_format_of_contracts_loads_with_as_many_fields() {
    for text in [ORDERS, AWKWARD] {
        let contract = read(&[("a.yaml", text)]);
        for target in ["json-schema", "avro", "protobuf"].map(|name| Target::named(name).unwrap()) {
            let again = read(&[(&format!("a.{}", target.extension()), &write(&contract, target).text)]);
            assert_eq!(again.fields.len(), contract.fields.len(), "{}", target.name());
        }
    }
}

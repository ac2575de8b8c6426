//! No damage to a file makes a reader panic, or refuse it without saying why.

use super::{load_first, sections};

const CASES: [&str; 4] =
    [include_str!("odcs.txt"), include_str!("ddl.txt"), include_str!("checks.txt"), include_str!("mistakes.txt")];
const SCRAPS: [&str; 24] = [
    "", "null", "[]", "{}", "[[]]", "''", "é", "-1", "0", "1e999", "%", "(", ")", ",", ";", "<", ">", ".", "'", "[é]",
    "{é: é}", "*a", "\n", "a.b[]",
];

/// `STIPULE_ROUNDS` asks for a longer run.
#[test]
fn damaged_files_are_loaded_or_refused() {
    let rounds = std::env::var("STIPULE_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let files = CASES.into_iter().flat_map(sections).chain([("a.yaml", include_str!("every_key.yaml"))]);
    for (name, body) in files {
        let text = body.split("\n===").next().unwrap().split("\n+++").next().unwrap();
        let pieces: Vec<_> = text.split_inclusive([' ', ',', '}', ']', '(', ')', '\n', ':']).collect();
        for _ in 0..rounds {
            let mut damaged: Vec<_> = pieces.iter().map(|piece| (*piece).to_owned()).collect();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..pieces.len());
                let scrap = if random.bool() {
                    random.choice(SCRAPS)
                } else {
                    random.choice(&pieces).map(|piece| piece.trim())
                };
                let ending = pieces[at].chars().last().filter(|_| random.u8(..8) > 0);
                damaged[at] = scrap.unwrap().chars().chain(ending).collect();
            }
            let damaged = damaged.concat();
            let loaded = std::panic::catch_unwind(|| load_first(&[(name, damaged.as_str())]));
            let loaded = loaded.unwrap_or_else(|_| panic!("{name}:\n{damaged}"));
            assert!(loaded.has_errors() || !loaded.contracts.is_empty() || !loaded.views.is_empty(), "{damaged}");
            assert!(loaded.mistakes.iter().all(|mistake| mistake.to_string().contains(name)), "{damaged}");
        }
    }
}

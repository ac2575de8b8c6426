//! A pattern of ECMA-262, matched by the quickest means that gives the same answers.

use std::sync::OnceLock;

use arrow::array::{BooleanArray, StringArray};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::{primitives::StateID, start};
use regex_automata::{Anchored, meta};
use regex_syntax::hir::{Class, Hir, Look, Repetition};

use super::abandon::is_abandoned;
use super::backtrack::Backtracker;
use super::error::PatternError;
use super::syntax::{self, Term};
use super::test_each;
use crate::Limits;

/// A larger table would be slow to build and would not stay in the processor's cache.
const TABLE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub struct Pattern(Matcher);

#[derive(Debug)]
enum Matcher {
    /// A fixed number of ASCII characters from start to end. Bit `i` of `places[b]` allows byte `b` at place `i`.
    Shape {
        length: usize,
        places: Box<[u64; 256]>,
    },
    /// Linear in the value. The table is built at the first match, so that loading stays quick.
    Regular {
        hir: Hir,
        regex: meta::Regex,
        table: OnceLock<Option<Box<TransitionTable>>>,
    },
    Backtracking {
        program: Backtracker,
        steps: usize,
    },
}

impl Pattern {
    pub fn new(pattern: &str, limits: &Limits) -> Result<Self, PatternError> {
        let syntax = syntax::parse(pattern, limits.pattern_bytes)?;
        if let Some(shape) = shape(&syntax.term) {
            return Ok(Self(shape));
        }
        let Some(hir) = regular(&syntax.term) else {
            return Ok(Self(Matcher::Backtracking {
                program: Backtracker::new(&syntax)?,
                steps: limits.pattern_steps,
            }));
        };
        let config = meta::Config::new().nfa_size_limit(Some(limits.pattern_bytes)).dfa(false).onepass(false);
        let regex = meta::Builder::new()
            .configure(config)
            .build_from_hir(&hir)
            .map_err(|_| PatternError::TooLarge(limits.pattern_bytes))?;
        Ok(Self(Matcher::Regular { hir, regex, table: OnceLock::new() }))
    }

    /// Whether matching can take time that is exponential in the length of a value, up to the limit on steps.
    pub fn can_be_slow(pattern: &str, limits: &Limits) -> bool {
        let syntax = syntax::parse(pattern, limits.pattern_bytes);
        syntax.is_ok_and(|syntax| repeats_a_choice(&syntax.term, false) && regular(&syntax.term).is_none())
    }

    /// Whether the pattern is found anywhere in each value. It fails if one takes more steps than the limit.
    pub fn matches(&self, values: &StringArray) -> Result<BooleanArray, PatternError> {
        Ok(match &self.0 {
            Matcher::Shape { length, places } => test_each(values, |value| {
                let allowed = |all, (place, byte): (usize, u8)| all & places[usize::from(byte)] >> place;
                value.len() == *length && value.bytes().enumerate().fold(1, allowed) == 1
            }),
            Matcher::Regular { hir, regex, table } => {
                match table.get_or_init(|| TransitionTable::new(hir).map(Box::new)) {
                    Some(table) => test_each(values, |value| table.is_match(value)),
                    None => test_each(values, |value| regex.is_match(value)),
                }
            }
            Matcher::Backtracking { program, steps } => {
                let mut searcher = program.searcher();
                let mut spent = false;
                let matches = test_each(values, |value| {
                    is_abandoned()
                        || !spent && searcher.is_match(value, *steps).inspect_err(|_| spent = true).unwrap_or(false)
                });
                if spent {
                    return Err(PatternError::OutOfSteps(*steps));
                }
                matches
            }
        })
    }
}

/// Whether something that can match in several ways is repeated. `is_repeated` says that the term itself is.
fn repeats_a_choice(term: &Term, is_repeated: bool) -> bool {
    let any = |terms: &[Term]| terms.iter().any(|term| repeats_a_choice(term, is_repeated));
    match term {
        Term::Sequence(terms) => any(terms),
        Term::Either(terms) => is_repeated || any(terms),
        Term::Group(_, body) => repeats_a_choice(body, is_repeated),
        Term::LookAround { body, .. } => repeats_a_choice(body, false),
        Term::Repeat { body, min, max, .. } => {
            let is_long = max.is_none_or(|max| max > 10);
            is_repeated && Some(*min) != *max || repeats_a_choice(body, is_repeated || is_long)
        }
        Term::Set(_) | Term::Start | Term::End | Term::Boundary(_) | Term::Reference { .. } => false,
    }
}

fn shape(term: &Term) -> Option<Matcher> {
    let Term::Sequence(terms) = term else { return None };
    let [Term::Start, middle @ .., Term::End] = &terms[..] else { return None };
    let mut length = 0;
    let mut places = Box::new([0; 256]);
    for term in middle {
        let (term, count) = match term {
            Term::Repeat { body, min, max, .. } if Some(*min) == *max => (&**body, *min as usize),
            _ => (term, 1),
        };
        let Term::Set(set) = term else { return None };
        if !set.is_ascii() || count > 64 - length {
            return None;
        }
        let bits = (length..length + count).fold(0, |bits, place| bits | 1_u64 << place);
        for letter in set.iter().flat_map(|range| range.start()..=range.end()) {
            places[letter as usize] |= bits;
        }
        length += count;
    }
    Some(Matcher::Shape { length, places })
}

/// The same pattern for an automaton, unless it has look-around or back-references.
fn regular(term: &Term) -> Option<Hir> {
    Some(match term {
        Term::Set(set) => Hir::class(Class::Unicode(set.clone())),
        Term::Start => Hir::look(Look::Start),
        Term::End => Hir::look(Look::End),
        Term::Boundary(true) => Hir::look(Look::WordAscii),
        Term::Sequence(terms) => Hir::concat(terms.iter().map(regular).collect::<Option<_>>()?),
        Term::Either(terms) => Hir::alternation(terms.iter().map(regular).collect::<Option<_>>()?),
        Term::Group(_, body) => regular(body)?,
        Term::Repeat { body, min, max, greedy, .. } => {
            Hir::repetition(Repetition { min: *min, max: *max, greedy: *greedy, sub: regular(body)?.into() })
        }
        // An automaton reads bytes, and would find `\B` inside a character.
        Term::Boundary(false) | Term::LookAround { .. } | Term::Reference { .. } => return None,
    })
}

/// A deterministic automaton, walked without the setting up that a general search needs for each value.
#[derive(Debug)]
struct TransitionTable {
    dfa: dense::DFA<Vec<u32>>,
    start: StateID,
}

impl TransitionTable {
    fn new(hir: &Hir) -> Option<Self> {
        let (kind, anchored) = if hir.properties().look_set_prefix().contains(Look::Start) {
            (StartKind::Anchored, Anchored::Yes)
        } else {
            (StartKind::Unanchored, Anchored::No)
        };
        let limit = Some(TABLE_BYTES);
        let config = thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(limit);
        let nfa = thompson::Compiler::new().configure(config).build_from_hir(hir).ok()?;
        let config = dense::Config::new().start_kind(kind).accelerate(false);
        let config = config.dfa_size_limit(limit).determinize_size_limit(limit);
        let dfa = dense::Builder::new().configure(config).build_from_nfa(&nfa).ok()?;
        let start = dfa.start_state(&start::Config::new().anchored(anchored)).ok()?;
        Some(Self { dfa, start })
    }

    #[inline]
    fn is_match(&self, value: &str) -> bool {
        let mut state = self.start;
        for byte in value.bytes() {
            state = self.dfa.next_state(state, byte);
            // With no acceleration and no bytes to quit on, a special state has matched or never will.
            if self.dfa.is_special_state(state) {
                return self.dfa.is_match_state(state);
            }
        }
        self.dfa.is_match_state(self.dfa.next_eoi_state(state))
    }
}

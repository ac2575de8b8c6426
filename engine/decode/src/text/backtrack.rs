//! Matches the patterns that no automaton can: those with look-around or back-references.
//!
//! It follows ECMA-262's own algorithm and counts every step. The backtracking crates count none, or only some, so
//! with them one value could stall a stream.

use std::ops::Range;

use regex_syntax::hir::ClassUnicode;

use super::error::PatternError;
use super::syntax::{self, Syntax, Term};

const UNSET: usize = usize::MAX;

#[derive(Debug)]
enum Step {
    Set {
        set: ClassUnicode,
        ascii: u128,
        backward: bool,
    },
    Start,
    End,
    Boundary(bool),
    /// Goes on, and to this step if that fails.
    Fork(usize),
    Jump(usize),
    /// Puts the position in a register.
    Mark(usize),
    /// Sets a group to the text between the position and a register.
    Capture {
        group: usize,
        mark: usize,
    },
    Reference {
        groups: Vec<usize>,
        ignore_case: bool,
        backward: bool,
    },
    /// Zeroes the register that counts the rounds of a loop. The one after it holds where the round began.
    Enter(usize),
    /// Decides between another round and `exit`.
    Loop {
        counter: usize,
        min: usize,
        max: usize,
        greedy: bool,
        exit: usize,
    },
    /// Starts a round, in which the groups of the body are unset.
    Round {
        counter: usize,
        groups: Range<usize>,
    },
    Again {
        counter: usize,
        min: usize,
        head: usize,
    },
    /// Its body follows, up to a `Match`.
    LookAround {
        negated: bool,
        exit: usize,
    },
    Match,
}

#[derive(Debug)]
pub(super) struct Backtracker {
    steps: Vec<Step>,
    /// The start and end of each group come first.
    registers: usize,
}

/// The value took more steps than the limit.
pub(super) struct OutOfSteps;

impl Backtracker {
    pub fn new(syntax: &Syntax) -> Result<Self, PatternError> {
        let mut program = Self { steps: Vec::new(), registers: 2 * syntax.groups.len() };
        program.add(&syntax.term, false, &syntax.groups)?;
        program.steps.push(Step::Match);
        Ok(program)
    }

    fn reserve(&mut self, registers: usize) -> usize {
        self.registers += registers;
        self.registers - registers
    }

    /// Holds a place for a step that must know what comes after it.
    fn hole(&mut self) -> usize {
        self.steps.push(Step::Match);
        self.steps.len() - 1
    }

    fn add(&mut self, term: &Term, backward: bool, names: &[String]) -> Result<(), PatternError> {
        match term {
            Term::Set(set) => {
                let ascii = (0..128_u8).filter(|&byte| holds(set, byte.into())).fold(0, |bits, byte| bits | 1 << byte);
                self.steps.push(Step::Set { set: set.clone(), ascii, backward });
            }
            Term::Start => self.steps.push(Step::Start),
            Term::End => self.steps.push(Step::End),
            Term::Boundary(wanted) => self.steps.push(Step::Boundary(*wanted)),
            Term::Sequence(terms) if backward => terms.iter().rev().try_for_each(|term| self.add(term, true, names))?,
            Term::Sequence(terms) => terms.iter().try_for_each(|term| self.add(term, false, names))?,
            Term::Either(choices) => self.add_choices(choices, backward, names)?,
            Term::Group(group, body) => {
                let mark = self.reserve(1);
                self.steps.push(Step::Mark(mark));
                self.add(body, backward, names)?;
                self.steps.push(Step::Capture { group: *group, mark });
            }
            Term::Repeat { body, min, max, greedy, groups } => {
                let counter = self.reserve(2);
                let min = *min as usize;
                let max = max.map_or(usize::MAX, |max| max as usize);
                self.steps.push(Step::Enter(counter));
                let head = self.hole();
                self.steps.push(Step::Round { counter, groups: groups.clone() });
                self.add(body, backward, names)?;
                self.steps.push(Step::Again { counter, min, head });
                self.steps[head] = Step::Loop { counter, min, max, greedy: *greedy, exit: self.steps.len() };
            }
            Term::LookAround { body, behind, negated } => {
                let head = self.hole();
                self.add(body, *behind, names)?;
                self.steps.push(Step::Match);
                self.steps[head] = Step::LookAround { negated: *negated, exit: self.steps.len() };
            }
            Term::Reference { group, ignore_case } => {
                let groups: Vec<usize> = match group.parse::<usize>() {
                    Ok(number) => (number - 1..number.min(names.len())).collect(),
                    Err(_) => (0..names.len()).filter(|&index| names[index] == *group).collect(),
                };
                if groups.is_empty() {
                    return Err(PatternError::UnknownGroup(group.clone()));
                }
                self.steps.push(Step::Reference { groups, ignore_case: *ignore_case, backward });
            }
        }
        Ok(())
    }

    fn add_choices(&mut self, choices: &[Term], backward: bool, names: &[String]) -> Result<(), PatternError> {
        let Some((last, others)) = choices.split_last() else { return Ok(()) };
        let mut jumps = Vec::new();
        for choice in others {
            let fork = self.hole();
            self.add(choice, backward, names)?;
            jumps.push(self.hole());
            self.steps[fork] = Step::Fork(self.steps.len());
        }
        self.add(last, backward, names)?;
        for jump in jumps {
            self.steps[jump] = Step::Jump(self.steps.len());
        }
        Ok(())
    }

    pub fn searcher(&self) -> Searcher<'_> {
        Searcher {
            steps: &self.steps,
            registers: vec![UNSET; self.registers],
            forks: Vec::new(),
            undo: Vec::new(),
            left: 0,
        }
    }
}

fn holds(set: &ClassUnicode, letter: char) -> bool {
    let ranges = set.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < letter)).is_some_and(|range| range.start() <= letter)
}

/// The character next to a position, and the position past it.
fn step_over(text: &str, at: usize, backward: bool) -> Option<(char, usize)> {
    if backward {
        text[..at].chars().next_back().map(|letter| (letter, at - letter.len_utf8()))
    } else {
        text[at..].chars().next().map(|letter| (letter, at + letter.len_utf8()))
    }
}

/// The memory of a search, kept from one value to the next.
pub(super) struct Searcher<'a> {
    steps: &'a [Step],
    registers: Vec<usize>,
    /// The ways not yet tried: a step, a position and the length of `undo`.
    forks: Vec<(usize, usize, usize)>,
    /// Registers and the values that they had.
    undo: Vec<(usize, usize)>,
    left: usize,
}

impl Searcher<'_> {
    pub fn is_match(&mut self, text: &str, limit: usize) -> Result<bool, OutOfSteps> {
        self.left = limit;
        self.forks.clear();
        self.restore(0);
        let last = if matches!(self.steps[0], Step::Start) { 0 } else { text.len() };
        for start in (0..=last).filter(|&start| text.is_char_boundary(start)) {
            if self.run(text, 0, start)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn spend(&mut self, steps: usize) -> Result<(), OutOfSteps> {
        self.left = self.left.checked_sub(steps).ok_or(OutOfSteps)?;
        Ok(())
    }

    fn set(&mut self, register: usize, value: usize) {
        self.undo.push((register, std::mem::replace(&mut self.registers[register], value)));
    }

    fn restore(&mut self, length: usize) {
        for (register, value) in self.undo.drain(length..).rev() {
            self.registers[register] = value;
        }
    }

    /// Whether the steps from `step` lead to a `Match`. If not, the registers are as they were.
    fn run(&mut self, text: &str, mut step: usize, mut at: usize) -> Result<bool, OutOfSteps> {
        let forks = self.forks.len();
        let undo = self.undo.len();
        while !matches!(self.steps[step], Step::Match) {
            self.spend(1)?;
            if let Some(next) = self.take(text, step, at)? {
                (step, at) = next;
            } else if self.forks.len() > forks
                && let Some((other, from, undo)) = self.forks.pop()
            {
                self.restore(undo);
                step = other;
                at = from;
            } else {
                self.restore(undo);
                return Ok(false);
            }
        }
        self.forks.truncate(forks);
        Ok(true)
    }

    /// Takes one step, and gives the next with its position, or `None` if it fails.
    #[inline]
    fn take(&mut self, text: &str, step: usize, at: usize) -> Result<Option<(usize, usize)>, OutOfSteps> {
        let onward = |passes: bool| Ok(passes.then_some((step + 1, at)));
        let is_word =
            |at: usize| text.as_bytes().get(at).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match self.steps[step] {
            Step::Set { ref set, ascii, backward } => {
                let fits = |letter: char| {
                    if letter.is_ascii() { ascii >> u32::from(letter) & 1 == 1 } else { holds(set, letter) }
                };
                return Ok(step_over(text, at, backward).filter(|next| fits(next.0)).map(|next| (step + 1, next.1)));
            }
            Step::Start => return onward(at == 0),
            Step::End => return onward(at == text.len()),
            Step::Boundary(wanted) => return onward((is_word(at.wrapping_sub(1)) != is_word(at)) == wanted),
            Step::Fork(other) => self.forks.push((other, at, self.undo.len())),
            Step::Jump(to) => return Ok(Some((to, at))),
            Step::Mark(register) => self.set(register, at),
            Step::Capture { group, mark } => {
                self.set(2 * group, at.min(self.registers[mark]));
                self.set(2 * group + 1, at.max(self.registers[mark]));
            }
            Step::Reference { ref groups, ignore_case, backward } => {
                let group = groups.iter().find(|&group| self.registers[2 * group] != UNSET);
                let captured =
                    group.map_or("", |group| &text[self.registers[2 * group]..self.registers[2 * group + 1]]);
                self.spend(captured.len())?;
                return Ok(repeat_of(captured, text, at, ignore_case, backward).map(|at| (step + 1, at)));
            }
            Step::Enter(counter) => self.set(counter, 0),
            Step::Loop { counter, min, .. } if self.registers[counter] < min => {}
            Step::Loop { counter, max, exit, .. } if self.registers[counter] >= max => return Ok(Some((exit, at))),
            Step::Loop { greedy, exit, .. } => {
                let (first, other) = if greedy { (step + 1, exit) } else { (exit, step + 1) };
                self.forks.push((other, at, self.undo.len()));
                return Ok(Some((first, at)));
            }
            Step::Round { counter, ref groups } => {
                self.spend(groups.len())?;
                self.set(counter + 1, at);
                for group in groups.clone() {
                    self.set(2 * group, UNSET);
                }
            }
            // A round that was not needed must not be empty.
            Step::Again { counter, min, .. } if self.registers[counter] >= min && self.registers[counter + 1] == at => {
                return Ok(None);
            }
            Step::Again { counter, head, .. } => {
                self.set(counter, self.registers[counter] + 1);
                return Ok(Some((head, at)));
            }
            Step::LookAround { negated, exit } => {
                return Ok((self.run(text, step + 1, at)? != negated).then_some((exit, at)));
            }
            Step::Match => {}
        }
        onward(true)
    }
}

/// The position past a repeat of `captured` at `at`.
fn repeat_of(captured: &str, text: &str, at: usize, ignore_case: bool, backward: bool) -> Option<usize> {
    let same = |at: usize, wanted: char| {
        let (letter, next) = step_over(text, at, backward)?;
        let same_folded = || {
            let mut cases = syntax::set(&[(wanted, wanted)]);
            cases.case_fold_simple();
            holds(&cases, letter)
        };
        (letter == wanted || ignore_case && same_folded()).then_some(next)
    };
    if backward { captured.chars().rev().try_fold(at, same) } else { captured.chars().try_fold(at, same) }
}

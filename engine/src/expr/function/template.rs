//! PostgreSQL's template patterns for dates and times, such as `YYYY-MM-DD HH24:MI`.
//!
//! PostgreSQL copies a letter that is no pattern to the result. Here that is an error, since it is mostly a format of
//! some other system.

use chrono::{Datelike, NaiveDateTime, Timelike};

/// Why a format cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum FormatError {
    #[error("a time of day has no `{0}`")]
    NeedsDate(String),
    #[error("`{0}` is not a pattern; put other text in double quotes")]
    UnknownPattern(String),
    #[error("a length of time takes 'pretty' or 'ISO8601'")]
    NotForDuration,
    #[error("it has a `%` that strftime does not know")]
    UnknownSpecifier,
    #[error("write one of strftime, such as '%Y-%m-%d', or call to_char()")]
    NotStrftime,
}

/// What a template is filled from.
pub(super) struct Moment {
    pub local: NaiveDateTime,
    pub offset_seconds: i32,
    /// Such as `CET`, or empty.
    pub zone: String,
}

type Number = fn(&Moment) -> i64;
type Word = fn(&Moment) -> String;

#[derive(Clone, Copy)]
enum Form {
    /// Padded with zeros to this width.
    Digits(usize, Number),
    /// Digits of a fraction, whose zeros `FM` leaves.
    Fraction(u32),
    /// Padded with spaces to this width, and in the letter case that the pattern has.
    Word(usize, Word),
    /// The year, with a comma after its thousands.
    GroupedYear,
    /// The offset from UTC, with minutes only if it has any.
    Offset,
}

/// A pattern comes before any that it starts with.
const OF_DATE: [(&str, Form); 30] = [
    ("Y,YYY", Form::GroupedYear),
    ("YYYY", Form::Digits(4, year)),
    ("YYY", Form::Digits(3, |at| year(at) % 1_000)),
    ("YY", Form::Digits(2, |at| year(at) % 100)),
    ("Y", Form::Digits(1, |at| year(at) % 10)),
    ("IYYY", Form::Digits(4, iso_year)),
    ("IYY", Form::Digits(3, |at| iso_year(at) % 1_000)),
    ("IY", Form::Digits(2, |at| iso_year(at) % 100)),
    ("IDDD", Form::Digits(3, |at| i64::from(at.local.iso_week().week0()) * 7 + iso_weekday(at))),
    ("ID", Form::Digits(1, iso_weekday)),
    ("IW", Form::Digits(2, |at| at.local.iso_week().week().into())),
    ("I", Form::Digits(1, |at| iso_year(at) % 10)),
    ("BC", Form::Word(0, |at| era(at, ""))),
    ("AD", Form::Word(0, |at| era(at, ""))),
    ("B.C.", Form::Word(0, |at| era(at, "."))),
    ("A.D.", Form::Word(0, |at| era(at, "."))),
    ("MONTH", Form::Word(NAME_WIDTH, |at| at.local.format("%B").to_string())),
    ("MON", Form::Word(0, |at| at.local.format("%b").to_string())),
    ("RM", Form::Word(4, |at| ROMAN_MONTHS[at.local.month0() as usize].to_owned())),
    ("MM", Form::Digits(2, |at| at.local.month().into())),
    ("DAY", Form::Word(NAME_WIDTH, |at| at.local.format("%A").to_string())),
    ("DY", Form::Word(0, |at| at.local.format("%a").to_string())),
    ("DDD", Form::Digits(3, |at| at.local.ordinal().into())),
    ("DD", Form::Digits(2, |at| at.local.day().into())),
    ("D", Form::Digits(1, |at| at.local.weekday().number_from_sunday().into())),
    ("WW", Form::Digits(2, |at| (at.local.ordinal0() / 7 + 1).into())),
    ("W", Form::Digits(1, |at| (at.local.day0() / 7 + 1).into())),
    ("CC", Form::Digits(2, century)),
    ("J", Form::Digits(1, |at| i64::from(at.local.num_days_from_ce()) + JULIAN_DAYS_BEFORE_YEAR_1)),
    ("Q", Form::Digits(1, |at| (at.local.month0() / 3 + 1).into())),
];

const OF_ZONE: [(&str, Form); 4] = [
    ("TZH", Form::Word(0, |at| offset_hours(at, 2))),
    ("TZM", Form::Word(0, |at| format!("{:02}", offset_minutes(at)))),
    ("TZ", Form::Word(0, |at| at.zone.clone())),
    ("OF", Form::Offset),
];

const OF_TIME: [(&str, Form); 19] = [
    ("HH24", Form::Digits(2, |at| at.local.hour().into())),
    ("HH12", Form::Digits(2, |at| at.local.hour12().1.into())),
    ("HH", Form::Digits(2, |at| at.local.hour12().1.into())),
    ("MI", Form::Digits(2, |at| at.local.minute().into())),
    ("SSSSS", Form::Digits(1, |at| at.local.num_seconds_from_midnight().into())),
    ("SSSS", Form::Digits(1, |at| at.local.num_seconds_from_midnight().into())),
    ("SS", Form::Digits(2, |at| at.local.second().into())),
    ("MS", Form::Fraction(3)),
    ("US", Form::Fraction(6)),
    ("FF1", Form::Fraction(1)),
    ("FF2", Form::Fraction(2)),
    ("FF3", Form::Fraction(3)),
    ("FF4", Form::Fraction(4)),
    ("FF5", Form::Fraction(5)),
    ("FF6", Form::Fraction(6)),
    ("AM", Form::Word(0, |at| meridiem(at, ""))),
    ("PM", Form::Word(0, |at| meridiem(at, ""))),
    ("A.M.", Form::Word(0, |at| meridiem(at, "."))),
    ("P.M.", Form::Word(0, |at| meridiem(at, "."))),
];

/// The patterns that may also be written with only their first letter in upper case.
const NAMES: [&str; 4] = ["Month", "Mon", "Day", "Dy"];
/// That of September and Wednesday.
const NAME_WIDTH: usize = 9;
const ROMAN_MONTHS: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];
const JULIAN_DAYS_BEFORE_YEAR_1: i64 = 1_721_425;

/// There is no year 0: the year before 1 AD is 1 BC.
fn in_era(year: i32) -> i64 {
    i64::from(if year > 0 { year } else { 1 - year })
}

fn year(at: &Moment) -> i64 {
    in_era(at.local.year())
}

fn iso_year(at: &Moment) -> i64 {
    in_era(at.local.iso_week().year())
}

fn iso_weekday(at: &Moment) -> i64 {
    at.local.weekday().number_from_monday().into()
}

fn century(at: &Moment) -> i64 {
    let century = (year(at) + 99) / 100;
    if at.local.year() > 0 { century } else { -century }
}

fn era(at: &Moment, dot: &str) -> String {
    if at.local.year() > 0 { format!("A{dot}D{dot}") } else { format!("B{dot}C{dot}") }
}

fn meridiem(at: &Moment, dot: &str) -> String {
    format!("{}{dot}M{dot}", if at.local.hour() < 12 { 'A' } else { 'P' })
}

fn offset_hours(at: &Moment, width: usize) -> String {
    format!("{}{:0width$}", if at.offset_seconds < 0 { '-' } else { '+' }, at.offset_seconds.abs() / 3_600)
}

fn offset_minutes(at: &Moment) -> i32 {
    at.offset_seconds.abs() / 60 % 60
}

fn offset(at: &Moment, width: usize) -> String {
    match offset_minutes(at) {
        0 => offset_hours(at, width),
        minutes => format!("{}:{minutes:02}", offset_hours(at, width)),
    }
}

#[derive(Clone, Copy)]
enum LetterCase {
    Upper,
    Lower,
    Capitalized,
}

enum Piece {
    Literal(char),
    Pattern { form: Form, case: LetterCase, is_padded: bool, ordinal: Option<LetterCase> },
}

pub(super) struct Template(Vec<Piece>);

/// Takes `word` off the front of `rest`, if it is there in a letter case that PostgreSQL knows.
fn take(rest: &mut &str, word: &str) -> Option<LetterCase> {
    let written = rest.get(..word.len()).filter(|written| written.eq_ignore_ascii_case(word))?;
    let case = match written {
        _ if written == word => LetterCase::Upper,
        _ if NAMES.contains(&written) => LetterCase::Capitalized,
        _ if !written.contains(char::is_uppercase) => LetterCase::Lower,
        _ => return None,
    };
    *rest = &rest[word.len()..];
    Some(case)
}

impl Template {
    /// A template for a time of day, which has no date, can have only the patterns for that.
    pub fn parse(format: &str, has_date: bool) -> Result<Self, FormatError> {
        let mut pieces = Vec::new();
        let mut rest = format;
        let mut is_quoted = false;
        while let Some(next) = rest.chars().next() {
            if !is_quoted && next.is_ascii_alphabetic() {
                if take(&mut rest, "FX").is_none() {
                    pieces.push(pattern(&mut rest, has_date)?);
                }
                continue;
            }
            rest = &rest[next.len_utf8()..];
            match (next, rest.chars().next()) {
                ('"', _) => is_quoted = !is_quoted,
                ('\\', Some(escaped)) if is_quoted || escaped == '"' => {
                    pieces.push(Piece::Literal(escaped));
                    rest = &rest[escaped.len_utf8()..];
                }
                _ => pieces.push(Piece::Literal(next)),
            }
        }
        Ok(Self(pieces))
    }

    pub fn fill(&self, moment: &Moment) -> String {
        let mut text = String::new();
        for piece in &self.0 {
            match *piece {
                Piece::Literal(literal) => text.push(literal),
                Piece::Pattern { form, case, is_padded, ordinal } => {
                    let value = filled(form, is_padded, moment);
                    text += &in_case(&value, case);
                    if let Some(case) = ordinal {
                        text += &in_case(ordinal_suffix(&value), case);
                    }
                }
            }
        }
        text
    }
}

/// Takes one pattern off the front of `rest`, with its modifiers. `TM` asks for the local language, which is English.
fn pattern(rest: &mut &str, has_date: bool) -> Result<Piece, FormatError> {
    let written: String = rest.chars().take_while(char::is_ascii_alphanumeric).take(20).collect();
    let is_filled = take(rest, "FM").is_some();
    let is_translated = take(rest, "TM").is_some();
    let mut find =
        |patterns: &[(&str, Form)]| patterns.iter().find_map(|(word, form)| Some((*form, take(rest, word)?)));
    let (form, case) = match find(&OF_TIME) {
        Some(found) => found,
        None => match find(&OF_DATE).or_else(|| find(&OF_ZONE)) {
            Some(found) if has_date => found,
            Some(_) => return Err(FormatError::NeedsDate(written)),
            None => return Err(FormatError::UnknownPattern(written)),
        },
    };
    let ordinal = take(rest, "TH").filter(|_| !matches!(form, Form::Word(..) | Form::Offset));
    let is_name = matches!(form, Form::Word(NAME_WIDTH, _));
    Ok(Piece::Pattern { form, case, is_padded: !(is_filled || is_translated && is_name), ordinal })
}

fn filled(form: Form, is_padded: bool, moment: &Moment) -> String {
    let padding = |width: usize| if is_padded { width } else { 0 };
    match form {
        Form::Digits(width, number) => {
            let number = number(moment);
            format!("{}{:0width$}", if number < 0 { "-" } else { "" }, number.abs(), width = padding(width))
        }
        Form::Fraction(digits) => {
            format!("{:0width$}", moment.local.nanosecond() / 10_u32.pow(9 - digits), width = digits as usize)
        }
        Form::Word(width, word) => format!("{:width$}", word(moment), width = padding(width)),
        Form::GroupedYear => format!("{},{:03}", year(moment) / 1_000, year(moment) % 1_000),
        Form::Offset => offset(moment, padding(2)),
    }
}

fn in_case(text: &str, case: LetterCase) -> String {
    match case {
        LetterCase::Upper => text.to_uppercase(),
        LetterCase::Lower => text.to_lowercase(),
        LetterCase::Capitalized => text.to_owned(),
    }
}

fn ordinal_suffix(digits: &str) -> &'static str {
    match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    }
}
